package upstream

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/internal/jsonv"
)

const (
	// smallMessage bounds every message that is not a listing or a result.
	smallMessage = 1 << 20
	// envelope allows for the JSON-RPC fields around a result.
	envelope      = 4 << 10
	notifyTimeout = 2 * time.Second
)

// session is one connection to a server, over any transport.
type session struct {
	transport transport.Interface
	// overHTTP says that each request has an HTTP exchange of its own.
	overHTTP   bool
	negotiated Negotiated
	redact     *secrets
	// listChanged runs in the goroutine that reads the server's messages, so it
	// has finished before any later response is delivered.
	listChanged func()

	// life ends, with a *Failure as its cause, when the session can take no
	// more requests.
	life context.Context
	end  context.CancelCauseFunc
	// stop releases what the transport does not own.
	stop func()

	lastID atomic.Int64
	// used is set by the first listing or call. Many servers announce a change
	// while they start up, which is no news to a client that has yet to ask.
	used       atomic.Bool
	subscribed chan struct{}
	marking    sync.RWMutex

	mu      sync.Mutex
	pending map[int64]*exchange
}

// request sends one request and waits for its result.
func (s *session) request(ctx context.Context, x *exchange) (jsonv.Value, *Failure) {
	if s.life.Err() != nil {
		f := s.ended().notSent()
		f.sessionGone = true
		return nil, f
	}
	id := s.lastID.Add(1)
	s.prepare(id, x)
	x.ctx, x.cancel = context.WithCancelCause(context.WithValue(ctx, exchangeKey{}, x))
	defer x.cancel(nil)
	s.track(id, x)
	defer s.track(id, nil)

	// On a stream there is no telling how far a request got.
	x.sent.Store(s.isStdio() && ctx.Err() == nil)
	resp, err := s.transport.SendRequest(undated{x.ctx}, transport.JSONRPCRequest{
		JSONRPC: mcp.JSONRPC_VERSION, ID: mcp.NewRequestId(id), Method: string(x.method), Params: x.params, Header: x.header,
	})
	x.answered.Store(err == nil)
	// A change announced on another stream is stored before we return, too.
	s.marking.RLock()
	s.marking.RUnlock() //nolint:staticcheck // Waiting is the point.

	var f Failure
	switch {
	case err != nil:
		f = *s.explain(id, x, err)
	case resp.Error != nil:
		f = *fail(failProtocol, "the server answered %s with JSON-RPC error %d: %s",
			x.method, resp.Error.Code, clean.Brief(s.redact.Replace(resp.Error.Message), 300))
		f.rpcData = x.errorData.Load()
		f.rpc = resp.Error
		f.answersRequest = resp.ID.String() == mcp.NewRequestId(id).String()
	case len(resp.Result) > x.limit:
		f = *x.tooLarge
	case resp.ID.String() != mcp.NewRequestId(id).String():
		f = *fail(failProtocol, "the server answered %s with the response to another request", x.method)
	case jsonv.Value(resp.Result).Kind() != '{':
		f = *fail(failProtocol, "the server's answer to %s has no result object", x.method)
	default:
		return jsonv.Value(resp.Result), nil
	}
	s.judge(ctx, x, &f)
	return nil, &f
}

func (s *session) prepare(id int64, x *exchange) {
	if x.limit == 0 {
		x.limit, x.tooLarge = smallMessage, errOversize
	}
	if x.progress != nil || x.stateless {
		x.params.Meta = &meta{}
	}
	if x.progress != nil {
		x.params.Meta.ProgressToken, x.params.Meta.Traceparent = id, x.traceparent
	}
	if !x.stateless {
		return
	}
	x.params.Meta.Revision, x.params.Meta.ClientInfo, x.params.Meta.Capabilities = statelessRevision, self(), &struct{}{}
	if x.header == nil {
		x.header = http.Header{}
	}
	x.header.Set(transport.HeaderKeyProtocolVersion, statelessRevision)
	x.header.Set("Mcp-Method", string(x.method))
	if x.params.Name != "" {
		name, _ := mcp.EncodeHeaderValue(x.params.Name)
		x.header.Set("Mcp-Name", name)
	}
}

// explain names the cause of a transport's error.
func (s *session) explain(id int64, x *exchange, err error) *Failure {
	if x.ctx.Err() != nil {
		s.tellCancelled(id, x)
		return Classify(context.Cause(x.ctx))
	}
	if f, ok := errors.AsType[*Failure](err); ok {
		if f == errStdinFull {
			x.sent.Store(false)
		}
		return f
	}
	if s.life.Err() != nil {
		f := *s.ended()
		f.sessionGone = !x.sent.Load()
		return &f
	}
	if errors.Is(err, transport.ErrSessionTerminated) {
		f := fail(failProtocol, "the server ended the MCP session")
		f.sessionGone = !x.sent.Load()
		return f
	}
	return Classify(err)
}

func (s *session) tellCancelled(id int64, x *exchange) {
	handshake := x.method == mcp.MethodInitialize || x.method == mcp.MethodServerDiscover
	// Under the stateless revision, closing the HTTP exchange says it.
	if handshake || !x.sent.Load() || x.stateless && s.overHTTP {
		return
	}
	ctx, cancel := context.WithTimeout(s.life, notifyTimeout)
	defer cancel()
	// The request has failed whether or not the server hears of it.
	_ = s.notify(ctx, "notifications/cancelled", mcp.NotificationParams{AdditionalFields: map[string]any{"requestId": id}})
}

func (s *session) notify(ctx context.Context, method string, params mcp.NotificationParams) error {
	return s.transport.SendNotification(ctx, mcp.JSONRPCNotification{
		JSONRPC: mcp.JSONRPC_VERSION, Notification: mcp.Notification{Method: method, Params: params},
	})
}

func (s *session) track(id int64, x *exchange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if x == nil {
		delete(s.pending, id)
	} else {
		s.pending[id] = x
	}
}

func (s *session) exchange(id int64) *exchange {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pending[id]
}

// anonymous reports whether its requests carry nothing that names it.
func (s *session) anonymous() bool { return s.overHTTP && s.transport.GetSessionId() == "" }

func (s *session) isStdio() bool {
	_, ok := s.transport.(*transport.Stdio)
	return ok
}

func (s *session) ended() *Failure { return Classify(context.Cause(s.life)) }

func (s *session) close() {
	s.end(fail(failNetwork, "the catalog closed the session"))
	if s.transport != nil {
		_ = s.transport.Close() // Nothing is left to do about a session that closes badly.
	}
	s.stop()
}
