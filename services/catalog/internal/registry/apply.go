package registry

import (
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/reconcile"
	"github.com/toolcrib/toolcrib/internal/wire"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/services/catalog/internal/store"
)

const (
	kind = "server"
	// applyTries allows for servers that are created by hand at the same moment.
	applyTries = 3
)

// Result is what an apply made of one server.
type Result = catalogv1.ApplyServersResponse_Result

// Apply creates and updates a config's servers, all or none.
func (r *Registry) Apply(ctx context.Context, actor store.Actor, apply *catalogv1.Apply, servers []*catalogv1.Server) (results []*Result, err error) {
	for try := 1; ; try++ {
		err = r.Store.TxOrDryRun(ctx, apply.GetDryRun(), func(q *store.Queries) (err error) {
			results, err = (&application{Registry: r, q: q, actor: actor, apply: apply}).run(ctx, servers)
			return err
		})
		if apierr.ReasonOf(err) != apierr.AlreadyExists || try == applyTries {
			return results, err
		}
	}
}

// application is one transaction of an apply.
type application struct {
	*Registry
	q     *store.Queries
	actor store.Actor
	apply *catalogv1.Apply
}

func (a *application) run(ctx context.Context, servers []*catalogv1.Server) (results []*Result, err error) {
	if err := claim(ctx, a.q, a.apply); err != nil {
		return nil, err
	}
	var ids []string
	for _, server := range servers {
		ids = append(ids, server.GetId())
	}
	rows, err := a.q.LockSourceServers(ctx, ids, a.apply.GetSource())
	if err != nil {
		return nil, err
	}
	live := make(map[string]*store.Server, len(rows))
	for i, row := range rows {
		live[row.ID] = &rows[i]
	}
	applied, err := appliedEtags(ctx, a.q, a.apply)
	if err != nil {
		return nil, err
	}

	for _, server := range servers {
		id := server.GetId()
		result, err := a.one(ctx, server, live[id], applied[id])
		if public := apierr.As(err); public != nil {
			return nil, public.Reason.Errorf("%s", public.Message).With("server_id", id)
		} else if err != nil {
			return nil, err
		}
		results = append(results, result)
		delete(live, id)
		delete(applied, id)
	}
	for _, id := range slices.Sorted(maps.Keys(live)) {
		change := reconcile.Unwanted(a.apply, kind, id, standing(live[id], applied[id]))
		results = append(results, &Result{Change: change, Uid: live[id].UID.String(), Managed: true})
		delete(applied, id)
	}
	if !a.apply.GetPrune() {
		// What is left remembers removals by hand, for a document that has those servers again.
		return results, nil
	}
	return results, a.q.ForgetApplied(ctx, a.apply.GetSource(), slices.Collect(maps.Keys(applied)))
}

// one applies one server. row is nil if no server has its id.
func (a *application) one(ctx context.Context, server *catalogv1.Server, row *store.Server, applied string) (*Result, error) {
	var (
		e       edit
		invalid error
		s       = standing(row, applied)
		source  = a.apply.GetSource()
	)
	if row != nil {
		// Someone else's edit can make a placeholder invalid. That is a conflict.
		if e, invalid = a.compare(*row, server); invalid != nil {
			e.fields = []string{"endpoint"}
		}
		s.Differs = e.fields
	}
	result := &Result{Change: reconcile.Wanted(a.apply, kind, server.GetId(), s), Managed: s.ManagedBy == source}
	action := result.GetChange().GetAction()
	if action == reconcile.Conflict {
		if result.GetManaged() {
			result.Uid = row.UID.String()
		}
		return result, nil
	}
	if invalid != nil {
		return nil, invalid
	}
	saved, err := a.write(ctx, server, row, e)
	if err == nil && action != reconcile.Nothing && !result.GetManaged() {
		result.Managed, err = true, a.q.Manage(ctx, saved.UID, source)
	}
	if etag := wire.Etag(saved.UID, saved.Revision); err == nil && etag != applied {
		err = a.q.SetApplied(ctx, source, saved.ID, etag)
	}
	result.Uid = saved.UID.String()
	return result, err
}

func (a *application) write(ctx context.Context, server *catalogv1.Server, row *store.Server, e edit) (store.Server, error) {
	if row != nil {
		return e.save(ctx, a.q, a.actor, *row)
	}
	uid, _ := uuid.Parse(server.GetUid())
	used, err := a.q.UIDWasUsed(ctx, uid)
	if err != nil {
		return store.Server{}, err
	}
	if used || uid == uuid.Nil {
		uid = uuid.New()
	}
	return a.insert(ctx, a.q, a.actor, uid, server)
}

func standing(row *store.Server, applied string) reconcile.Standing {
	if row == nil {
		return reconcile.Standing{Applied: applied}
	}
	return reconcile.Standing{Stamp: wire.Etag(row.UID, row.Revision), Applied: applied, ManagedBy: row.ManagedBy}
}

// claim locks a source, and makes the apply its newest unless a newer has been.
func claim(ctx context.Context, q *store.Queries, apply *catalogv1.Apply) error {
	source, err := q.LockSource(ctx, apply.GetSource())
	if err == nil {
		err = reconcile.CheckOrder(apply, source.Generation, source.Digest)
	}
	if err != nil {
		return err
	}
	return q.AdvanceSource(ctx, source.Name, apply.GetGeneration(), apply.GetDigest())
}

func appliedEtags(ctx context.Context, q *store.Queries, apply *catalogv1.Apply) (map[string]string, error) {
	rows, err := q.Applied(ctx, apply.GetSource())
	etags := make(map[string]string, len(rows))
	for _, row := range rows {
		etags[row.ServerID] = row.Etag
	}
	return etags, err
}

// disown checks again that a locked server is the source's to prune, and forgets it.
func disown(ctx context.Context, q *store.Queries, apply *catalogv1.Apply, row store.Server) error {
	applied, err := appliedEtags(ctx, q, apply)
	if err != nil {
		return err
	}
	if row.ManagedBy != apply.GetSource() || reconcile.Unwanted(apply, kind, row.ID, standing(&row, applied[row.ID])).GetAction() != reconcile.Remove {
		return apierr.EtagMismatch.Errorf("it was changed while the apply ran")
	}
	return q.ForgetApplied(ctx, apply.GetSource(), []string{row.ID})
}
