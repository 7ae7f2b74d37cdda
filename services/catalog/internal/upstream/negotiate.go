package upstream

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/internal/jsonv"
	"github.com/toolcrib/toolcrib/internal/loop"
	"github.com/toolcrib/toolcrib/internal/serve"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
)

const statelessRevision = "2026-07-28"

// sessionRevisions are those that start with initialize, newest first.
var sessionRevisions = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

type clientInfo struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

func self() *clientInfo { return &clientInfo{"toolcrib", serve.Version()} }

type subscription struct {
	ToolsListChanged bool `json:"toolsListChanged"`
}

// opener starts a session on one transport, without a handshake.
type opener func(context.Context) (*session, *Failure)

// connect opens a session the way that worked last time, or else finds one.
func (d *dialer) connect(ctx context.Context) (*session, *Failure) {
	open := d.openStdio
	if d.target.HTTP != nil {
		open = d.openStreamable
		if d.target.Known.LegacySSE || d.target.HTTP.Transport == catalogv1.Transport_TRANSPORT_SSE {
			open = d.openSSE
		}
	}
	if known := d.target.Known; known.Revision != "" && !known.Stateless() {
		if s, f, outdated := d.asBefore(ctx, open); !outdated {
			return s, f
		}
	}

	switch {
	case d.target.HTTP == nil:
		return d.negotiate(ctx, open)
	case d.target.HTTP.Transport == catalogv1.Transport_TRANSPORT_SSE:
		return handshake(ctx, open)
	}
	s, first := d.negotiate(ctx, d.openStreamable)
	if first == nil || !first.wrongTransport() || d.target.HTTP.Transport != catalogv1.Transport_TRANSPORT_UNSPECIFIED {
		return s, first
	}
	s, second := handshake(ctx, d.openSSE)
	if second != nil {
		return nil, second.prefixed("over streamable HTTP: %s; over legacy SSE: ", first.Message)
	}
	return s, nil
}

// asBefore initializes without probing, and says whether a failure may mean that
// the server has changed its ways.
func (d *dialer) asBefore(ctx context.Context, open opener) (s *session, f *Failure, outdated bool) {
	// A server that has moved on from legacy SSE may still open a stream, and
	// never name an endpoint on it.
	guessed := d.target.Known.LegacySSE && d.target.HTTP != nil && d.target.HTTP.Transport == catalogv1.Transport_TRANSPORT_UNSPECIFIED
	if guessed {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d.opts.HandshakeTimeout/2)
		defer cancel()
	}
	s, f = handshake(ctx, open)
	return s, f, f != nil && (f.declined() || guessed && ctx.Err() != nil)
}

func handshake(ctx context.Context, open opener) (*session, *Failure) {
	s, f := open(ctx)
	if f != nil {
		return nil, f
	}
	if f := s.initialize(ctx); f != nil {
		s.close()
		return nil, f
	}
	return s, nil
}

// negotiate probes for the stateless revision, and falls back to initialize.
func (d *dialer) negotiate(ctx context.Context, open opener) (*session, *Failure) {
	s, f := open(ctx)
	if f != nil {
		return nil, f
	}
	unanswered := fail(failTimeout, "the server did not answer server/discover")
	probe, cancel := context.WithTimeoutCause(ctx, d.opts.ProbeTimeout, unanswered)
	probed := s.discover(probe)
	cancel()
	if probed == nil {
		return s, nil
	}
	// Older servers refuse the probe, ignore it, hang up on it or crash. Being
	// unreachable, busy or in want of a credential says nothing about age.
	// The probe's short wait may also have gone on connecting.
	ignored := errors.Is(context.Cause(probe), unanswered) && probed.Kind == failTimeout
	crashed := probed.Kind == failProcess || (probed.Delivery != NotSent && probed.Kind == failNetwork) || probed.status == 500
	if older := probed.declined() || probed.badRequest() || ignored || crashed; !older || ctx.Err() != nil {
		s.close()
		return nil, probed
	}

	f = s.initialize(ctx)
	if f != nil && f.declined() && ignored && s.discover(ctx) == nil {
		// It was only slow to start.
		return s, nil
	}
	if f == nil {
		return s, nil
	}
	s.close()
	if f.Kind == failProcess {
		return handshake(ctx, open)
	}
	return nil, f
}

func (s *session) discover(ctx context.Context) *Failure {
	raw, f := s.request(ctx, &exchange{method: mcp.MethodServerDiscover, stateless: true})
	if f != nil && f.offers(statelessRevision) {
		raw, f = s.request(ctx, &exchange{method: mcp.MethodServerDiscover, stateless: true})
	}
	if f != nil {
		return f
	}
	var result struct {
		SupportedVersions []string `json:"supportedVersions"`
		Capabilities      struct {
			Tools struct {
				ListChanged bool `json:"listChanged"`
			} `json:"tools"`
		} `json:"capabilities"`
	}
	if jsonv.Unmarshal(raw, &result) != nil || !slices.Contains(result.SupportedVersions, statelessRevision) {
		return fail(failProtocol, "the server does not speak the revision %s", statelessRevision)
	}
	s.setRevision(statelessRevision)
	if result.Capabilities.Tools.ListChanged {
		go s.subscribe()
		select {
		case <-s.subscribed:
		case <-time.After(subscribeWait):
		}
	}
	return nil
}

func (s *session) initialize(ctx context.Context) *Failure {
	raw, f := s.request(ctx, &exchange{
		method: mcp.MethodInitialize,
		params: params{ProtocolVersion: sessionRevisions[0], Capabilities: &struct{}{}, ClientInfo: self()},
	})
	if f != nil {
		return f
	}
	var result struct {
		ProtocolVersion string `json:"protocolVersion"`
	}
	if jsonv.Unmarshal(raw, &result) != nil || !slices.Contains(sessionRevisions, result.ProtocolVersion) {
		return fail(failProtocol, "the server chose the revision %q; toolcrib speaks %s to %s",
			clean.Brief(s.redact.Replace(result.ProtocolVersion), 40), sessionRevisions[len(sessionRevisions)-1], statelessRevision)
	}
	s.setRevision(result.ProtocolVersion)
	if err := s.notify(ctx, "notifications/initialized", mcp.NotificationParams{}); err != nil {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		// Some servers refuse the notification and work all the same.
		if f := Classify(err); !f.declined() {
			return f
		}
	}
	return nil
}

func (s *session) setRevision(revision string) {
	s.negotiated.Revision = revision
	if conn, ok := s.transport.(transport.HTTPConnection); ok {
		conn.SetProtocolVersion(revision)
	}
}

const (
	// subscribeWait gives a subscription a head start over the first call.
	subscribeWait  = 250 * time.Millisecond
	minListenRetry = time.Second
	maxListenRetry = time.Minute
)

// subscribe keeps a subscription to tool changes open. It is optional, so its
// failures only make it wait.
func (s *session) subscribe() {
	for delay := minListenRetry; ; delay = min(2*delay, maxListenRetry) {
		opened := time.Now()
		_, f := s.request(s.life, &exchange{
			method: mcp.MethodSubscriptionsListen, stateless: true,
			params: params{Notifications: &subscription{ToolsListChanged: true}},
		})
		if time.Since(opened) > maxListenRetry {
			delay = minListenRetry
		}
		if f != nil && f.rpc != nil && f.rpc.Code == mcp.METHOD_NOT_FOUND || loop.Sleep(s.life, delay) != nil {
			return
		}
	}
}
