package grant

import (
	"context"
	"slices"

	"github.com/google/uuid"

	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/audit"
	"github.com/toolcrib/toolcrib/services/policy/internal/holder"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

const maxNamed = 1000

// Released sums up the grants that went with a server, a bot or a profile.
type Released struct {
	// Grants and BotIDs are capped; All and Count are not.
	All    []*policyv1.Grant
	Grants []*policyv1.Grant
	BotIDs []string
	Count  int32
}

// Release deletes the grants that are held by or name a uid, whose row must be
// locked. It audits each, and then cause with a summary of them.
func Release(ctx context.Context, q *store.Queries, uid uuid.UUID, cause *audit.Event) (Released, error) {
	rows, err := q.ReleaseGrants(ctx, uid)
	if err != nil {
		return Released{}, err
	}
	released := Released{Count: int32(len(rows))}
	var (
		events   []*audit.Event
		profiles []uuid.UUID
	)
	for _, row := range rows {
		e := Event(audit.GrantReleased, row)
		e.Reason = cause.GetType()
		events = append(events, e)
		released.All = append(released.All, brief(row))
		if row.HolderKind == store.KindBot {
			released.BotIDs = append(released.BotIDs, row.HolderID)
		} else {
			profiles = append(profiles, row.HolderUID)
		}
	}
	released.Grants = released.All[:min(len(released.All), maxNamed)]
	throughProfiles, err := q.BotsWithProfiles(ctx, profiles)
	if err != nil {
		return Released{}, err
	}
	bots := slices.Concat(released.BotIDs, throughProfiles)
	slices.Sort(bots)
	bots = slices.Compact(bots)
	released.BotIDs = bots[:min(len(bots), maxNamed)]

	cause.ReleasedGrants, cause.BotIds, cause.ReleasedCount = released.Grants, released.BotIDs, released.Count
	return released, audit.Append(ctx, q, append(events, cause)...)
}

// DeleteHolder deletes a bot or a profile in a transaction, with the grants that
// it holds and those that name it.
func DeleteHolder(ctx context.Context, q *store.Queries, kind, id string) (Released, error) {
	h, err := q.LockHolder(ctx, kind, id)
	if err != nil {
		return Released{}, holder.OrNotFound(err, kind, id)
	}
	released, err := Release(ctx, q, h.UID, holder.Event(h, "deleted"))
	if err != nil {
		return Released{}, err
	}
	return released, q.DeleteHolder(ctx, h.UID)
}
