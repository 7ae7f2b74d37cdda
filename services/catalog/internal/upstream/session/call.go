package session

import (
	"cmp"
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/internal/jsonv"
	"github.com/toolcrib/toolcrib/internal/mcp"
	"github.com/toolcrib/toolcrib/internal/telemetry"
	"github.com/toolcrib/toolcrib/services/catalog/internal/upstream"
)

// Call calls a tool, once.
func (s *Session) Call(ctx context.Context, call upstream.Call) (upstream.Answer, *upstream.Failure) {
	s.used.Store(true)
	ctx, endSpan := telemetry.Call(ctx, "tools/call "+call.Name)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	req := s.callRequest(ctx, call)
	run := s.watch(call, cancel)
	defer run.watchdog.Stop()
	s.calls.Store(req.id, run)
	defer s.calls.Delete(req.id)

	result, f := s.request(ctx, req)
	relayed := result
	if f != nil && f.RPC != nil && f.Delivery == upstream.Answered {
		relayed = f.RPC.Data
	}
	if jsonv.Depth(relayed) > s.limits.MaxJSONDepth {
		f = upstream.Fail(upstream.FailTooLarge, "its result nests deeper than %d (--max-json-depth)", s.limits.MaxJSONDepth)
		f.Delivery = upstream.Answered
	}

	outcome := ""
	if f != nil {
		outcome = f.Kind.String()
	}
	endSpan(outcome)

	var answer upstream.Answer
	switch {
	case f == nil:
		answer = fromResult(result, call.Name)
	case f.RPC == nil:
		return answer, f
	case f.Delivery == upstream.Answered:
		answer = fromError(f, call.Name)
	default:
		f.ForCaller = clean.Brief(s.secrets.Replace(f.RPC.Message), 300)
		return answer, f
	}
	answer.Result = run.mask(jsonv.Value(answer.Result))
	answer.SecretsMasked = run.masked.Load()
	return answer, nil
}

func (s *Session) callRequest(ctx context.Context, call upstream.Call) request {
	req := request{
		method: mcp.MethodCallTool,
		id:     s.lastID.Add(1),
		params: jsonv.With(jsonv.With(nil, "name", jsonv.Quote(call.Name)), "arguments", jsonv.Value(call.Arguments)),
		header: http.Header{},
		limit:  int(s.limits.MaxResultBytes),
		tooLarge: &upstream.Failure{
			Kind:    upstream.FailTooLarge,
			Message: "its result is larger than " + s.limits.MaxResultBytes.String() + " (--max-result-bytes)",
		},
	}
	req.meta = jsonv.With(call.Meta, "progressToken", number(req.id))
	if parent := telemetry.Parent(ctx); parent != "" {
		req.meta = jsonv.Set(req.meta, telemetry.ParentKey, jsonv.Quote(parent))
		req.header.Set(telemetry.ParentKey, parent)
	}
	if !s.mirrorsHeaders() {
		return req
	}

	req.header.Set(mcp.HeaderName, mcp.EncodeHeader(call.Name))
	// A listing sets aside a tool whose annotations are wrong.
	params, _ := mcp.ParamHeaders(jsonv.Value(call.HeaderSchema))
	for _, param := range params {
		if value, ok := param.Value(jsonv.Value(call.Arguments)); ok {
			req.header.Set(param.Header, value)
		}
	}
	return req
}

// running is a call under way.
type running struct {
	upstream.Call
	secrets *upstream.Secrets
	// watchdog ends the call after Timeout without progress, and at the deadline anyway.
	watchdog *time.Timer
	deadline time.Time
	// masked says that a secret was masked in something that the server said.
	masked atomic.Bool
}

func (s *Session) watch(call upstream.Call, cancel context.CancelCauseFunc) *running {
	longest := s.limits.MaxCallTime
	run := &running{Call: call, secrets: s.secrets, deadline: time.Now().Add(longest)}
	run.Timeout = cmp.Or(call.Timeout, s.limits.CallTimeout)
	run.watchdog = time.AfterFunc(min(run.Timeout, longest), func() {
		if time.Now().Before(run.deadline) {
			cancel(upstream.Fail(upstream.FailTimeout, "the server sent neither a result nor progress for %v (call_timeout)", run.Timeout))
		} else {
			cancel(upstream.Fail(upstream.FailTimeout, "the call ran for %v (--max-call-time)", longest))
		}
	})
	return run
}

// running returns the call whose request has this id, or nil.
func (s *Session) running(id int64) *running {
	found, _ := s.calls.Load(id)
	run, _ := found.(*running)
	return run
}

const (
	maxProgressMessage = 4 << 10
	maxLogMessage      = 16 << 10
)

func (r *running) progress(params jsonv.Value) {
	var report upstream.Progress
	if jsonv.Unmarshal(params, &report) != nil {
		return
	}
	r.watchdog.Reset(min(r.Timeout, time.Until(r.deadline)))
	if r.Progress == nil {
		return
	}
	hidden := r.secrets.ForBots().Text(report.Message)
	if hidden != report.Message {
		r.masked.Store(true)
	}
	report.Message = clean.Brief(hidden, maxProgressMessage)
	r.Progress(report)
}

func (r *running) log(params jsonv.Value) {
	if r.Log != nil && params.Kind() == '{' && len(params) <= maxLogMessage {
		r.Log(r.mask(params))
	}
}

// mask makes a server's JSON fit for a bot.
func (r *running) mask(value jsonv.Value) string {
	hidden, found := r.secrets.ForBots().JSON(value)
	if found {
		r.masked.Store(true)
	}
	return clean.UTF8(string(hidden))
}
