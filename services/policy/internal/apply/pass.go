package apply

import (
	"context"
	"maps"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/reconcile"
	toolcribv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/audit"
	"github.com/toolcrib/toolcrib/services/policy/internal/grant"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

// scope is how much of a config a pass carries out.
type scope int

const (
	// narrowing is only what can take access away.
	narrowing scope = iota
	everything
)

// kindReservation holds the uid that a new server's restrictions were stored
// under, for a repeat to find if the apply stops before the server is created.
const kindReservation = "reservation"

// pass is one transaction of an apply, on policy's database.
type pass struct {
	*run
	q     *store.Queries
	scope scope

	// applied is the source's stamps as the pass found them, and next as it
	// will leave them.
	applied, next map[key]string
	changes       []*toolcribv1.Change
	servers       map[uuid.UUID]*store.Server
	holders       map[key]store.Holder
	// unusable holds the servers and holders whose grants cannot be made, and why.
	unusable map[key]string
}

func (r *run) pass(ctx context.Context, scope scope) error {
	var p *pass
	err := r.Store.TxOrDryRun(ctx, r.apply.GetDryRun(), func(q *store.Queries) error {
		p = &pass{run: r, q: q, scope: scope, unusable: map[key]string{}}
		for _, step := range []func(context.Context) error{
			p.claim, p.lockServers, p.lockHolders, p.applyRestrictions, p.applyHolders, p.applyGrants, p.pruneHolders, p.save,
		} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, change := range p.changes {
		r.report.add(change)
	}
	return nil
}

func (p *pass) claim(ctx context.Context) error {
	source, err := p.q.LockSource(ctx, p.apply.GetSource())
	if err == nil {
		err = reconcile.CheckOrder(p.apply, source.Generation, source.Digest)
	}
	if err != nil {
		return err
	}
	rows, err := p.q.Applied(ctx, source.Name)
	if err != nil {
		return err
	}
	p.applied, p.next = make(map[key]string, len(rows)), map[key]string{}
	for _, row := range rows {
		p.applied[key{row.Kind, row.Name}] = row.Stamp
	}
	// A pass carries over each stamp that it comes to. Only pruning drops the rest,
	// which are all that remembers a revoke by hand while a document lacks the grant.
	for k, stamp := range p.applied {
		if p.scope == narrowing || !p.apply.GetPrune() && k.kind != kindReservation {
			p.next[k] = stamp
		}
	}
	return p.q.AdvanceSource(ctx, source.Name, p.apply.GetGeneration(), p.apply.GetDigest())
}

func (p *pass) lockServers(ctx context.Context) error {
	ids := map[uuid.UUID]string{}
	for _, s := range p.doc.Servers {
		id, result := s.GetId(), p.results[s.GetId()]
		switch unborn := p.scope == narrowing && result.GetChange().GetAction() == reconcile.Create; {
		case result.GetUid() == "":
			p.unusable[key{kindServer, id}] = "its server is in conflict"
		case unborn && !hasRestrictions(s):
		default:
			if reserved, err := uuid.Parse(p.applied[key{kindReservation, id}]); err == nil && unborn {
				p.uids[id] = reserved
			}
			if ids[p.uids[id]] = id; unborn {
				p.next[key{kindReservation, id}] = p.uids[id].String()
			}
		}
	}
	// A narrowing pass makes no new grant, and the server of one may not exist yet.
	for _, h := range p.doc.Holders {
		for _, g := range h.Grants {
			id := grant.ServerID(g.Grant)
			if uid, ok := p.uids[id]; ok && (p.scope == everything || p.results[id].GetChange().GetAction() != reconcile.Create) {
				ids[uid] = id
			}
		}
	}
	rows, err := p.q.LockServers(ctx, p.Defaults, ids)
	p.servers = make(map[uuid.UUID]*store.Server, len(rows))
	for i, row := range rows {
		p.servers[row.UID] = &rows[i]
	}
	return err
}

// note takes a decision, and says whether this pass is to carry it out.
func (p *pass) note(change *toolcribv1.Change, narrows bool) bool {
	k := key{change.GetKind(), change.GetName()}
	p.next[k] = p.applied[k]
	if p.scope == narrowing && (!narrows || !acts(change)) {
		return false
	}
	p.changes = append(p.changes, change)
	if change.GetAction() == reconcile.Remove {
		delete(p.next, k)
	}
	return change.GetAction() != reconcile.Conflict && change.GetAction() != reconcile.Keep
}

func (p *pass) save(ctx context.Context) error {
	set := store.SetAppliedParams{Source: p.apply.GetSource()}
	all := maps.Clone(p.applied)
	maps.Copy(all, p.next)
	for k := range all {
		if p.next[k] != p.applied[k] {
			set.Kinds, set.Names, set.Stamps = append(set.Kinds, k.kind), append(set.Names, k.name), append(set.Stamps, p.next[k])
		}
	}
	if err := p.q.SetApplied(ctx, set); err != nil {
		return err
	}
	if p.scope == everything && (p.report.writes() || (&report{changes: p.changes}).writes()) {
		return audit.Append(ctx, p.q, p.record())
	}
	return nil
}
