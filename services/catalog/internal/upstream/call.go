package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/internal/jsonv"
	"github.com/toolcrib/toolcrib/internal/result"
	"github.com/toolcrib/toolcrib/internal/telemetry"
)

// Call is one call of a tool.
type Call struct {
	Name      string
	Arguments json.RawMessage
	// Meta is a JSON object whose members join the request's _meta, or nil.
	Meta jsonv.Value
	// HeaderSchema is the tool's input schema, if it has x-mcp-header in it.
	HeaderSchema string
	// Timeout is how long it may go without progress. Zero means the default.
	Timeout time.Duration
	// Progress, if set, is told of progress. It must not block.
	Progress func(Progress)
	// Log, if set, gets the params of log messages. It must not block.
	Log func(paramsJSON string)
	// Review is set for a server under review.
	Review *Review
}

// maxProgressMessage bounds the text of a report of progress.
const maxProgressMessage = 4 << 10

// Answer is what a server answered a call with.
type Answer struct {
	// Result is JSON. A JSON-RPC error becomes a result with isError, so that a
	// model can read it and correct itself.
	Result string
	// ReadsAsUnknownTool is only a hint, since a tool that ran can say the same.
	ReadsAsUnknownTool bool
	// ServerFault says that the server blames itself, and not the request.
	ServerFault bool
	// SecretsMasked says that a secret was masked in the result, or along the way.
	SecretsMasked bool
	// NewSession says that the call ran in a session that replaces its owner's last.
	NewSession bool
}

func (s *session) answer(ctx context.Context, call Call, limits Options) (Answer, *Failure) {
	var masked atomic.Bool
	ctx, endSpan := telemetry.Call(ctx, "tools/call "+call.Name)
	raw, f := s.call(ctx, call, limits, &masked)
	if f != nil {
		endSpan(f.Kind.String())
	} else {
		endSpan("")
	}

	var answer Answer
	switch {
	case f == nil:
		answer.Result, answer.ReadsAsUnknownTool = interpret(raw, call.Name)
	case f.Delivery == Answered && f.rpc != nil:
		answer.Result = errorResult(f)
		answer.ReadsAsUnknownTool = rpcSaysUnknown(f.rpc, call.Name)
		answer.ServerFault = f.rpc.Code == mcp.INTERNAL_ERROR || f.status >= http.StatusInternalServerError
	default:
		return Answer{}, f
	}
	hidden, found := s.redact.forBots().JSON(jsonv.Value(answer.Result))
	answer.Result = string(hidden)
	answer.SecretsMasked = found || masked.Load()
	return answer, nil
}

// call sets masked if it masks a secret in progress or in a log message.
func (s *session) call(ctx context.Context, call Call, limits Options, masked *atomic.Bool) (jsonv.Value, *Failure) {
	s.used.Store(true)
	timeout := cmp.Or(call.Timeout, limits.CallTimeout)
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	started := time.Now()
	watchdog := time.AfterFunc(min(timeout, limits.MaxCallTime), func() {
		if time.Since(started) >= limits.MaxCallTime {
			cancel(fail(failTimeout, "the call ran for %v (--max-call-time)", limits.MaxCallTime))
		}
		cancel(fail(failTimeout, "the server sent neither a result nor progress for %v (call_timeout)", timeout))
	})
	defer watchdog.Stop()

	x := &exchange{
		method: mcp.MethodToolsCall, params: params{Name: call.Name, Arguments: call.Arguments},
		stateless: s.negotiated.Stateless(), limit: int(limits.MaxResultBytes), traceparent: telemetry.Parent(ctx),
		tooLarge: &Failure{Kind: failTooLarge, Message: "its result is larger than " + limits.MaxResultBytes.String() + " (--max-result-bytes)"},
		progress: func(report Progress) {
			watchdog.Reset(min(timeout, limits.MaxCallTime-time.Since(started)))
			if call.Progress == nil {
				return
			}
			hidden := s.redact.forBots().Text(report.Message)
			masked.CompareAndSwap(false, hidden != report.Message)
			report.Message = clean.Brief(hidden, maxProgressMessage)
			call.Progress(report)
		},
	}
	if call.Log != nil {
		x.log = func(params []byte) {
			hidden, found := s.redact.forBots().JSON(params)
			masked.CompareAndSwap(false, found)
			call.Log(clean.UTF8(string(hidden)))
		}
	}
	if call.HeaderSchema != "" && s.headerParams() {
		x.header = http.Header{}
		tool := &mcp.Tool{RawInputSchema: json.RawMessage(call.HeaderSchema)}
		for name, value := range mcp.GenerateParamHeaders(tool, fmt.Appendf(nil, `{"arguments":%s}`, call.Arguments)) {
			x.header.Set(name, value)
		}
	}
	raw, f := s.request(ctx, x)
	if f == nil && jsonv.Depth(raw) > limits.MaxJSONDepth {
		f = fail(failTooLarge, "its result nests deeper than %d (--max-json-depth)", limits.MaxJSONDepth)
		f.Delivery = Answered
	}
	return raw, f
}

var flagsError = regexp.MustCompile(`"isError"\s*:\s*true`)

func interpret(raw jsonv.Value, tool string) (out string, unknown bool) {
	out = clean.UTF8(string(raw))
	// Most results are neither of the two cases below, and need no parsing.
	if !strings.Contains(out, `"input_required"`) && !flagsError.MatchString(out) {
		return out, false
	}
	r := result.Parse(out)
	if r.InputRequired {
		return result.Error("The tool asked for more input (elicitation, sampling or roots), which toolcrib cannot give.", nil), false
	}
	return out, r.IsError && saysUnknown(r.Text, tool)
}

func errorResult(f *Failure) string {
	cause := &result.RPCError{Code: f.rpc.Code, Message: f.rpc.Message}
	if f.rpcData != nil {
		cause.Data = json.RawMessage(clean.UTF8(string(*f.rpcData)))
	} else if f.rpc.Data != nil {
		cause.Data, _ = json.Marshal(f.rpc.Data) // It was decoded from JSON.
	}
	return result.Error(cause.Message, cause)
}
