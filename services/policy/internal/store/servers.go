package store

import (
	"context"

	"github.com/google/uuid"
)

// Defaults is how a server starts out when policy first hears of it.
type Defaults struct {
	Review     bool `name:"review-new-servers" help:"Start new servers under TRUST_REVIEW."`
	Quarantine bool `name:"quarantine-new-servers" help:"Start new servers in quarantine."`
}

// Server returns the row that a new server gets.
func (d Defaults) Server(uid uuid.UUID, id string) Server {
	s := Server{UID: uid, ID: id, Review: d.Review, Quarantined: d.Quarantine}
	if d.Quarantine {
		s.QuarantineReason = "new servers start in quarantine"
	}
	return s
}

// LockServers locks the rows of the servers, given as id by uid, adding those
// that policy has not heard of.
func (q *Queries) LockServers(ctx context.Context, defaults Defaults, ids map[uuid.UUID]string) ([]Server, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	start := defaults.Server(uuid.Nil, "")
	add := AddServersParams{Review: start.Review, Quarantined: start.Quarantined, QuarantineReason: start.QuarantineReason}
	for uid, id := range ids {
		add.Uids, add.Ids = append(add.Uids, uid), append(add.Ids, id)
	}
	if err := q.AddServers(ctx, add); err != nil {
		return nil, err
	}
	return q.LockServerRows(ctx, add.Uids)
}

// LockServer is LockServers for one.
func (q *Queries) LockServer(ctx context.Context, defaults Defaults, uid uuid.UUID, id string) (Server, error) {
	rows, err := q.LockServers(ctx, defaults, map[uuid.UUID]string{uid: id})
	if err != nil {
		return Server{}, err
	}
	return rows[0], nil
}
