// Package invoke calls a tool on policy's behalf.
//
// Policy may have decided on cached facts, so every call first reads the
// server's row and the tool's digest, and sends nothing unless they still hold.
// Every error says truly whether the tool can have run.
package invoke

import (
	"context"
	"errors"
	"strings"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/batch"
	"github.com/toolcrib/toolcrib/internal/toolref"
	"github.com/toolcrib/toolcrib/internal/wire"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/services/catalog/internal/credential"
	"github.com/toolcrib/toolcrib/services/catalog/internal/refresh"
	"github.com/toolcrib/toolcrib/services/catalog/internal/store"
	"github.com/toolcrib/toolcrib/services/catalog/internal/upstream"
)

// Invoker calls tools.
type Invoker struct {
	store     *store.Store
	refresher *refresh.Refresher
	vault     *credential.Vault
	pool      *upstream.Pool
	facts     *batch.Group[tool, *store.CallFactsRow]
}

type tool struct {
	server uuid.UUID
	name   string
}

// New returns an Invoker.
func New(db *store.Store, refresher *refresh.Refresher, vault *credential.Vault, pool *upstream.Pool) *Invoker {
	i := &Invoker{store: db, refresher: refresher, vault: vault, pool: pool}
	i.facts = batch.New(i.readFacts)
	return i
}

func (i *Invoker) readFacts(ctx context.Context, tools []tool) ([]*store.CallFactsRow, error) {
	uids, names, places := make([]uuid.UUID, len(tools)), make([]string, len(tools)), make([]int32, len(tools))
	for n, t := range tools {
		uids[n], names[n], places[n] = t.server, t.name, int32(n)
	}
	rows, err := i.store.CallFacts(ctx, uids, names, places)
	facts := make([]*store.CallFactsRow, len(tools))
	for n := range rows {
		facts[rows[n].Place] = &rows[n]
	}
	return facts, err
}

// Invoke calls a tool at most once and returns its result. notify may be nil,
// and must not block.
func (i *Invoker) Invoke(ctx context.Context, req *catalogv1.InvokeToolRequest, notify func(*catalogv1.StreamToolResponse)) (string, error) {
	uid, err := uuid.Parse(req.GetServerUid())
	if err != nil || strings.ContainsRune(req.GetName(), 0) {
		return "", apierr.InvalidArgument.Errorf("server_uid or name is malformed")
	}
	facts, err := i.current(ctx, tool{uid, req.GetName()}, req.GetReviewed())
	if err != nil {
		return "", err
	}
	if facts == nil {
		return "", apierr.ServerNotFound.Errorf("no server has the uid %s", uid)
	}
	ref := toolref.Ref{Server: facts.ID, Name: req.GetName()}
	if facts.Disabled {
		return "", apierr.ServerDisabled.Errorf("server %q is disabled", facts.ID)
	}
	if facts.Digest == "" || facts.Digest != req.GetDigest() {
		return "", apierr.DigestMismatch.Errorf("the definition of %q has changed; list the tools again", ref)
	}

	access := credential.Access{
		Key: upstream.Key{UID: uid, Version: facts.SettingsVersion}, ID: facts.ID, Endpoint: facts.Endpoint,
		Known:   upstream.Negotiated{Revision: facts.ProtocolVersion, LegacySSE: facts.LegacySSE},
		PerUser: facts.PerUser, User: req.GetUserId(), Bare: !facts.Credentialed,
	}
	if !facts.SharedSession {
		access.Owner = req.GetBotUid() + "/" + req.GetUserId()
	}
	call := upstream.Call{Name: ref.Name, Arguments: []byte(req.GetArgumentsJson()), HeaderSchema: facts.HeaderSchema}
	if notify != nil {
		call.Progress = func(p upstream.Progress) {
			notify(&catalogv1.StreamToolResponse{Event: &catalogv1.StreamToolResponse_Progress{
				Progress: &catalogv1.Progress{Progress: p.Progress, Total: p.Total, Message: p.Message},
			}})
		}
		call.Log = func(params string) {
			notify(&catalogv1.StreamToolResponse{Event: &catalogv1.StreamToolResponse_LogJson{LogJson: params}})
		}
	}
	if facts.CallTimeout != nil {
		call.Timeout = *facts.CallTimeout
	}
	var result string
	err = i.vault.Use(ctx, access, func(server upstream.Server) (err error) {
		result, err = i.pool.Call(ctx, server, call)
		return err
	})
	if errors.Is(err, upstream.ErrUnknownTool) {
		i.refresher.Mark(uid, refresh.GuessDelay)
		return "", apierr.MCPToolUnknown.Errorf("server %q no longer has the tool %q; list the tools again", ref.Server, ref.Name)
	}
	if f, ok := errors.AsType[*upstream.Failure](err); ok {
		return "", callError(ref, f)
	}
	return result, err
}

// current gives a server that has announced a change a moment to be listed, so
// that a definition is not called under the approval of the one it replaced.
func (i *Invoker) current(ctx context.Context, t tool, reviewed bool) (*store.CallFactsRow, error) {
	facts, err := i.facts.Do(ctx, t)
	if err != nil || facts == nil || facts.Disabled {
		return facts, err
	}
	if due := facts.Marked && !facts.BackingOff || reviewed && (facts.Marked || facts.Expired); !due {
		return facts, nil
	}
	servers, err := i.store.ServersByUID(ctx, []uuid.UUID{t.server})
	if err != nil {
		return nil, err
	}
	listed, _ := i.refresher.Freshen(ctx, servers, wire.DefaultMaxWait)
	if facts, err = i.facts.Do(ctx, t); reviewed && facts != nil && facts.Marked && !listed[t.server] {
		reason, cure := apierr.UpstreamUnavailable, "try again"
		if facts.Failure == catalogv1.Failure_FAILURE_AUTH.String() {
			reason, cure = apierr.NeedsAuthorization, "an admin must give it a credential of its own"
		}
		return nil, reason.Errorf("the tool did not run: server %q is under review, and its tools may have changed but cannot be listed; %s", facts.ID, cure)
	}
	return facts, err
}

func callError(ref toolref.Ref, f *upstream.Failure) error {
	var err *apierr.Error
	switch {
	case f.MayHaveRun && f.Kind == catalogv1.Failure_FAILURE_TOO_LARGE:
		err = apierr.ResultTooLarge.Errorf("%q ran, but %s", ref, f.Message)
	case f.MayHaveRun:
		err = apierr.CallOutcomeUnknown.Errorf("%q may have run, so check before calling it again: %s", ref, f.Message)
	case f.Kind == catalogv1.Failure_FAILURE_AUTH:
		err = apierr.NeedsAuthorization.Errorf("%q did not run: %s", ref, f.Message)
	default:
		err = apierr.UpstreamUnavailable.Errorf("%q did not run: %s", ref, f.Message)
	}
	return err.With("failure", f.Kind.String())
}
