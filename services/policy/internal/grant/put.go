package grant

import (
	"cmp"
	"context"
	"time"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/auth"
	"github.com/toolcrib/toolcrib/internal/wire"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/audit"
	"github.com/toolcrib/toolcrib/services/policy/internal/holder"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

// identity tells grants apart.
type identity struct {
	holder, server uuid.UUID
	kind, ref      string
}

func identify(g store.NamedGrant) identity {
	return identity{g.HolderUID, g.ServerUID.UUID, g.Kind, g.Ref}
}

// Put writes checked grants in a transaction, and returns them as stored.
// servers has the uid of every server that they name.
func (gs *Grants) Put(ctx context.Context, q *store.Queries, grants []*policyv1.Grant, servers map[string]uuid.UUID, replace bool) ([]store.NamedGrant, error) {
	wanted, err := gs.lock(ctx, q, grants, servers)
	if err != nil {
		return nil, err
	}
	existing, err := find(ctx, q, wanted)
	if err != nil {
		return nil, err
	}

	put := store.PutGrantsParams{GrantedBy: auth.From(ctx).Name}
	var events []*audit.Event
	given := map[identity]store.NamedGrant{}
	for i, g := range wanted {
		earlier, repeated := given[identify(g)]
		old, exists := existing[identify(g)]
		given[identify(g)] = g
		switch {
		case repeated && !sameTerms(earlier, g):
			return nil, refuse(i, grants[i], apierr.InvalidArgument.Errorf("the batch has it twice, on different terms"))
		case repeated || exists && sameTerms(old, g):
			continue
		case exists && !replace:
			return nil, refuse(i, grants[i], apierr.AlreadyExists.Errorf("%s %q holds it with another condition or expiry; set replace to change that", g.HolderKind, g.HolderID))
		case exists:
			events = append(events, Event(audit.GrantReplaced, g))
		default:
			events = append(events, Event(audit.GrantCreated, g))
		}
		put.HolderUids, put.Kinds, put.Refs = append(put.HolderUids, g.HolderUID), append(put.Kinds, g.Kind), append(put.Refs, g.Ref)
		put.ServerUids, put.TargetUids = append(put.ServerUids, g.ServerUID.UUID), append(put.TargetUids, g.TargetUID.UUID)
		put.Conditions, put.Expires = append(put.Conditions, g.Condition), append(put.Expires, g.ExpiresAt != nil)
		put.ExpiresAt = append(put.ExpiresAt, *cmp.Or(g.ExpiresAt, &time.Time{}))
	}
	if err := q.PutGrants(ctx, put); err != nil {
		return nil, err
	}
	if err := audit.Append(ctx, q, events...); err != nil {
		return nil, err
	}

	stored, err := find(ctx, q, wanted)
	for i, g := range wanted {
		// One that was there already may just have been revoked.
		wanted[i] = cmp.Or(stored[identify(g)], g)
	}
	return wanted, err
}

// lock locks what the grants name and returns them with its uids. A removal
// takes the same server lock, so a grant lands before it, and is released, or
// finds the mark.
func (gs *Grants) lock(ctx context.Context, q *store.Queries, grants []*policyv1.Grant, servers map[string]uuid.UUID) ([]store.NamedGrant, error) {
	ids := map[uuid.UUID]string{}
	var names []name
	for _, g := range grants {
		if id := ServerID(g); id != "" {
			ids[servers[id]] = id
		}
		names = append(names, holderOf(g), name{Kind(g.GetKind()), g.GetRef()})
	}
	locked, err := q.LockServers(ctx, gs.Defaults, ids)
	if err != nil {
		return nil, err
	}
	removed := map[uuid.UUID]bool{}
	for _, s := range locked {
		removed[s.UID] = s.Removed
	}
	holders, err := lockHolders(ctx, q, names)
	if err != nil {
		return nil, err
	}

	rows := make([]store.NamedGrant, len(grants))
	for i, g := range grants {
		by, kind := holderOf(g), Kind(g.GetKind())
		server, target := servers[ServerID(g)], holders[name{kind, g.GetRef()}]
		switch {
		case holders[by] == uuid.Nil:
			return nil, refuse(i, g, holder.NotFound(by.kind, by.id))
		case target == uuid.Nil && (kind == store.KindBot || kind == store.KindProfile):
			return nil, refuse(i, g, holder.NotFound(kind, g.GetRef()))
		case removed[server]:
			return nil, refuse(i, g, apierr.ServerNotRegistered.Errorf("server %q has been removed; if the catalog still lists it, remove it again and add it anew", ServerID(g)))
		}
		rows[i] = store.NamedGrant{
			HolderUID: holders[by], HolderKind: by.kind, HolderID: by.id, Kind: kind, Ref: g.GetRef(),
			ServerUID: uuid.NullUUID{UUID: server, Valid: server != uuid.Nil}, TargetUID: uuid.NullUUID{UUID: target, Valid: target != uuid.Nil},
			Condition: g.GetCondition(), ExpiresAt: wire.Time(g.GetExpireTime()),
		}
	}
	return rows, nil
}

// lockHolders returns the uid of each name that is an existing bot or profile.
func lockHolders(ctx context.Context, q *store.Queries, names []name) (map[name]uuid.UUID, error) {
	ids := map[string][]string{}
	for _, n := range names {
		ids[n.kind] = append(ids[n.kind], n.id)
	}
	rows, err := q.LockHolders(ctx, ids[store.KindBot], ids[store.KindProfile])
	uids := make(map[name]uuid.UUID, len(rows))
	for _, h := range rows {
		uids[name{h.Kind, h.ID}] = h.UID
	}
	return uids, err
}

func find(ctx context.Context, q *store.Queries, grants []store.NamedGrant) (map[identity]store.NamedGrant, error) {
	var k keys
	for _, g := range grants {
		k.add(g.HolderUID, g.Kind, g.Ref)
	}
	rows, err := q.FindGrants(ctx, k.holders, k.kinds, k.refs)
	found := make(map[identity]store.NamedGrant, len(rows))
	for _, g := range rows {
		found[identify(g)] = g
	}
	return found, err
}

func sameTerms(a, b store.NamedGrant) bool {
	sameExpiry := a.ExpiresAt == b.ExpiresAt || a.ExpiresAt != nil && b.ExpiresAt != nil && a.ExpiresAt.Equal(*b.ExpiresAt)
	return a.Condition == b.Condition && sameExpiry
}
