// Package apply brings both databases into line with a config.
//
// An apply holds no snapshot: each of its transactions compares the config with
// what is there, under locks, and first checks that no newer apply of the same
// source has been. What narrows access commits before the servers do, and what
// widens it after, so stopping at any point has granted nothing.
package apply

import (
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/reconcile"
	"github.com/toolcrib/toolcrib/internal/size"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	toolcribv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/audit"
	"github.com/toolcrib/toolcrib/services/policy/internal/catalog"
	"github.com/toolcrib/toolcrib/services/policy/internal/config"
	"github.com/toolcrib/toolcrib/services/policy/internal/grant"
	"github.com/toolcrib/toolcrib/services/policy/internal/removal"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

// Options are the operator's limits on configs.
type Options struct {
	MaxConfigBytes size.Bytes `default:"4MiB" help:"Largest config document."`
}

// Applier applies and exports configs.
type Applier struct {
	Options
	Store    *store.Store
	Catalog  *catalog.Client
	Grants   *grant.Grants
	Remover  *removal.Remover
	Defaults store.Defaults
}

// Apply applies a document in the name of ctx's principal.
func (a *Applier) Apply(ctx context.Context, req *policyv1.ApplyConfigRequest) (*policyv1.ApplyConfigResponse, error) {
	doc, err := a.read(req)
	if err != nil {
		return nil, err
	}
	r := &run{Applier: a, doc: doc, apply: &catalogv1.Apply{
		Source: req.GetSource(), Generation: req.GetGeneration(), DryRun: true, Prune: req.GetPrune(), Force: req.GetForce(), Adopt: req.GetAdopt(),
	}}
	if err := r.identify(ctx, req.GetDryRun()); err != nil {
		return nil, err
	}
	// A rehearsal checks the whole document, and finds the servers' uids.
	if err := r.finish(ctx); err != nil || req.GetDryRun() {
		return r.response(), err
	}
	r.apply.DryRun, r.report = false, report{}
	if err := r.pass(ctx, narrowing); err != nil {
		return nil, err
	}
	if err := r.finish(ctx); err != nil {
		return nil, unfinished(err)
	}
	return r.response(), nil
}

func (a *Applier) read(req *policyv1.ApplyConfigRequest) (*config.Document, error) {
	if size := len(req.GetDocument()); size > int(a.MaxConfigBytes) {
		return nil, apierr.TooLarge.Errorf("the document is %d bytes, and the limit is %v (--max-config-bytes)", size, a.MaxConfigBytes)
	}
	doc, err := config.Read(req.GetDocument(), func(name string) (string, bool) {
		value, ok := req.GetVariables()[name]
		return value, ok
	})
	switch {
	case err != nil:
		return nil, apierr.InvalidConfig.Errorf("%v", err)
	case req.GetPrune() && len(doc.Servers)+len(doc.Holders) == 0 && !req.GetForce():
		return nil, apierr.InvalidConfig.Errorf("the document declares nothing, so pruning would remove all that the source has made; if that is meant, add force")
	}
	return doc, nil
}

// unfinished keeps an error from claiming that nothing was done.
func unfinished(err error) error {
	switch e := apierr.As(err); {
	case e == nil:
		return apierr.CommitOutcomeUnknown.Errorf("the apply stopped part-way; repeat it to finish").Because(err)
	case e.Reason == apierr.StaleConfig:
		return e.Reason.Errorf("the apply was overtaken part-way, and what it had written stays: %s", e.Message)
	case e.Reason == apierr.CatalogUnavailable:
		return e.Reason.Errorf("the apply stopped part-way, since the catalog is unavailable; repeat it to finish").Because(err)
	default:
		return e.Reason.Errorf("the apply stopped part-way; repeat it to finish: %s", e.Message).Because(e.Cause)
	}
}

// run is one apply.
type run struct {
	*Applier
	doc    *config.Document
	apply  *catalogv1.Apply
	report report

	// results are the catalog's latest word on the source's servers, by id.
	results map[string]*catalogv1.ApplyServersResponse_Result
	// uids has every server that the config may refer to.
	uids map[string]uuid.UUID
}

// identify gives the apply its place in the source's order. That is taken now,
// so that an apply which stalls cannot overtake one that began later.
func (r *run) identify(ctx context.Context, dryRun bool) (err error) {
	if r.apply.GetGeneration() == 0 {
		err = r.Store.TxOrDryRun(ctx, dryRun, func(q *store.Queries) (err error) {
			r.apply.Generation, err = q.IssueGeneration(ctx, r.apply.GetSource())
			return err
		})
	}
	if err != nil {
		return err
	}
	// The content has secrets in it, so its digest is salted and slow.
	digest, err := pbkdf2.Key(sha256.New, string(r.doc.Fingerprint()), fmt.Append(nil, r.apply.GetSource(), " ", r.apply.GetGeneration()), 20_000, 16)
	r.apply.Digest = hex.EncodeToString(digest)
	return err
}

// finish applies the servers, then all that is policy's, and then prunes servers.
func (r *run) finish(ctx context.Context) error {
	if err := r.applyServers(ctx); err != nil {
		return err
	}
	if err := r.pass(ctx, everything); err != nil {
		return err
	}
	for _, change := range r.report.changes {
		if change.GetKind() != kindServer || change.GetAction() != reconcile.Remove {
			continue
		}
		released, err := r.Remover.Prune(ctx, r.uids[change.GetName()], change.GetName(), r.apply)
		switch e := apierr.As(err); {
		case e != nil && e.Reason == apierr.EtagMismatch:
			change.Action, change.Message = reconcile.Conflict, "the document no longer has it, but "+e.Message+"; force removes it"
		case err != nil:
			return err
		default:
			r.reportReleased(change, released)
		}
	}
	return nil
}

// reportReleased names each grant that goes with a pruned server.
func (r *run) reportReleased(server *toolcribv1.Change, released grant.Released) {
	for _, change := range goingWith(server, released) {
		// A dry run has undone the pass, so it finds again the grants that the pass revoked.
		if r.report.byKey[key{kindGrant, change.GetName()}].GetAction() != reconcile.Remove {
			r.report.add(change)
		}
	}
}

// declaration tells the catalog how the document gave a server.
func declaration(s config.Server) *catalogv1.Declaration {
	d := &catalogv1.Declaration{Variables: s.Variables}
	if s.Unsaid.Disabled {
		d.OmittedFields = append(d.OmittedFields, reconcile.DisabledField)
	}
	if s.Unsaid.CredentialMode {
		d.OmittedFields = append(d.OmittedFields, reconcile.CredentialModeField)
	}
	return d
}

func (r *run) applyServers(ctx context.Context) error {
	req := &catalogv1.ApplyServersRequest{Apply: r.apply, Declarations: map[string]*catalogv1.Declaration{}}
	for _, s := range r.doc.Servers {
		server := proto.CloneOf(s.Server)
		if uid, ok := r.uids[s.GetId()]; ok {
			server.Uid = uid.String()
		}
		req.Servers = append(req.Servers, server)
		req.Declarations[s.GetId()] = declaration(s)
	}
	results, err := r.Catalog.ApplyServers(ctx, req)
	if e := apierr.As(err); e != nil {
		for _, s := range r.doc.Servers {
			if s.GetId() == e.Metadata["server_id"] {
				return e.Reason.Errorf("%s: server %q: %s", s.At, s.GetId(), e.Message)
			}
		}
	}
	if err != nil {
		return err
	}
	registered, err := r.Catalog.Resolve(ctx, &catalogv1.ResolveServersRequest{All: true})
	if err != nil {
		return err
	}
	r.uids, r.results = registered.UIDs, map[string]*catalogv1.ApplyServersResponse_Result{}
	for _, result := range results {
		id := result.GetChange().GetName()
		r.results[id] = result
		if r.report.add(result.GetChange()); result.GetUid() != "" {
			r.uids[id] = uuid.MustParse(result.GetUid())
		}
	}
	for _, s := range r.doc.Servers {
		if result := r.results[s.GetId()]; result.GetUid() == "" && hasRestrictions(s) {
			result.Change.Message += "; until then its trust, blocks and effects are not applied"
		}
	}
	return nil
}

func (r *run) response() *policyv1.ApplyConfigResponse {
	resp := r.report.response()
	resp.Warnings, resp.Generation = r.doc.Warnings, r.apply.GetGeneration()
	return resp
}

func (r *run) record() *audit.Event {
	return &audit.Event{Type: audit.ConfigApplied, Ref: r.apply.GetSource(), Message: fmt.Sprintf(
		"generation %d, prune: %t, force: %t, adopt: %t", r.apply.GetGeneration(), r.apply.GetPrune(), r.apply.GetForce(), r.apply.GetAdopt())}
}
