package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/internal/jsonv"
	"github.com/toolcrib/toolcrib/internal/result"
	"github.com/toolcrib/toolcrib/internal/telemetry"
)

// ErrUnknownTool is the server's word that it has no such tool.
var ErrUnknownTool = errors.New("the server does not have this tool")

// Call is one call of a tool.
type Call struct {
	Name      string
	Arguments json.RawMessage
	// HeaderSchema is the tool's input schema, if it has x-mcp-header in it.
	HeaderSchema string
	// Timeout is how long it may go without progress. Zero means the default.
	Timeout time.Duration
	// Progress, if set, is told of progress. It must not block.
	Progress func(Progress)
	// Log, if set, gets the params of log messages. It must not block.
	Log func(paramsJSON string)
}

// Call calls a tool and returns its result. A JSON-RPC error comes back as a
// result with isError, so that a model can read it and correct itself.
func (p *Pool) Call(ctx context.Context, server Server, call Call) (string, error) {
	var (
		out     string
		unknown bool
	)
	err := p.use(ctx, server, func(e *entry) *Failure {
		ctx, endSpan := telemetry.Call(ctx, "tools/call "+call.Name)
		raw, f := e.session.call(ctx, call, p.opts)
		if f != nil {
			endSpan(f.Kind.String())
		} else {
			endSpan("")
		}
		switch {
		case f == nil:
			out, unknown = interpret(raw, call.Name)
		case f.rpc == nil || f.sessionGone:
			return f
		default:
			out = e.session.errorResult(f)
			unknown = rpcSaysUnknown(f.rpc, call.Name)
		}
		return nil
	})
	if unknown {
		return "", ErrUnknownTool
	}
	return out, err
}

func (s *session) call(ctx context.Context, call Call, limits Options) (jsonv.Value, *Failure) {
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
			if call.Progress != nil {
				call.Progress(report)
			}
		},
	}
	if call.Log != nil {
		x.log = func(params []byte) { call.Log(clean.UTF8(s.redact.Replace(string(params)))) }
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
		f.MayHaveRun = true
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

func (s *session) errorResult(f *Failure) string {
	cause := &result.RPCError{Code: f.rpc.Code, Message: s.redact.Replace(f.rpc.Message)}
	decoded, err := json.Marshal(f.rpc.Data)
	if f.rpc.Data == nil || err != nil {
		return result.Error(cause.Message, cause)
	}
	// Secrets are looked for in the decoded form, whose escapes are known.
	data := s.redact.Replace(string(decoded))
	if data == string(decoded) && f.rpcData != nil {
		data = clean.UTF8(s.redact.Replace(string(*f.rpcData)))
	}
	if json.Valid([]byte(data)) {
		cause.Data = json.RawMessage(data)
	}
	return result.Error(cause.Message, cause)
}
