package registry

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/reconcile"
	"github.com/toolcrib/toolcrib/internal/wire"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	toolcribv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/v1"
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
func (r *Registry) Apply(ctx context.Context, actor store.Actor, req *catalogv1.ApplyServersRequest) (results []*Result, err error) {
	for try := 1; ; try++ {
		err = r.Store.TxOrDryRun(ctx, req.GetApply().GetDryRun(), func(q *store.Queries) (err error) {
			a := &application{
				Registry:     r,
				q:            q,
				actor:        actor,
				apply:        req.GetApply(),
				declarations: req.GetDeclarations(),
			}
			results, err = a.run(ctx, req.GetServers())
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
	// declarations says how the document gave each server, by id.
	declarations map[string]*catalogv1.Declaration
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
		change, err := unwanted(ctx, a.q, a.apply, live[id], applied[id])
		if err != nil {
			return nil, err
		}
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
		if e, invalid = a.compare(*row, server, a.declarations[server.GetId()].GetVariables()); invalid != nil {
			e.fields = []string{"endpoint"}
		}
		s.Differs = e.fields
	}
	result := &Result{Change: reconcile.Wanted(a.apply, kind, server.GetId(), s), Managed: s.ManagedBy == source}
	if row != nil {
		guardOmissions(result.GetChange(), row, a.declarations[server.GetId()].GetOmittedFields())
	}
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

// guardOmissions keeps a document that may have been cut off from widening a server
// by leaving a field out.
func guardOmissions(change *toolcribv1.Change, row *store.Server, omitted []string) {
	if row.Disabled && slices.Contains(omitted, reconcile.DisabledField) {
		reconcile.MayBeCutOff(change, "it would enable the server by omission", "write disabled: false (in Codex's TOML, enabled = true)")
	}
	if row.PerUser && slices.Contains(omitted, reconcile.CredentialModeField) {
		reconcile.MayBeCutOff(change, "it would give every user the server's own credential by omission", "write credential_mode: shared")
	}
}

// unwanted decides about a locked server that the source manages and the config lacks.
func unwanted(ctx context.Context, q *store.Queries, apply *catalogv1.Apply, row *store.Server, applied string) (*toolcribv1.Change, error) {
	change := reconcile.Unwanted(apply, kind, row.ID, standing(row, applied))
	if change.GetAction() != reconcile.Remove {
		return change, nil
	}
	// No config can put a credential back.
	count, err := q.CountGivenCredentials(ctx, row.UID)
	if err != nil {
		return nil, fmt.Errorf("counting the credentials of server %q: %w", row.ID, err)
	}
	switch {
	case count == 0:
	case apply.GetForce():
		change.Message = fmt.Sprint("stored credentials that go with it: ", count)
	default:
		change.Action = reconcile.Conflict
		change.Message = fmt.Sprintf("the document no longer has it, but its stored credentials (%d) would be lost; force removes it", count)
	}
	return change, nil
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
	return a.insert(ctx, a.q, a.actor, uid, server, a.declarations[server.GetId()].GetVariables())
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
	change, err := unwanted(ctx, q, apply, &row, applied[row.ID])
	if err != nil {
		return err
	}
	if row.ManagedBy != apply.GetSource() || change.GetAction() != reconcile.Remove {
		return apierr.EtagMismatch.Errorf("it was changed or given a credential while the apply ran")
	}
	return q.ForgetApplied(ctx, apply.GetSource(), []string{row.ID})
}
