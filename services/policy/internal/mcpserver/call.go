package mcpserver

import (
	"cmp"
	"context"
	"math"
	"strings"
	"time"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/internal/jsonv"
	"github.com/toolcrib/toolcrib/internal/mcp"
	"github.com/toolcrib/toolcrib/internal/result"
	"github.com/toolcrib/toolcrib/internal/serve"
	"github.com/toolcrib/toolcrib/internal/telemetry"
	"github.com/toolcrib/toolcrib/internal/toolref"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/call"
	"github.com/toolcrib/toolcrib/services/policy/internal/decide"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

const callMetric = "mcp/" + mcp.MethodCallTool

func (x *exchange) callTool(ctx context.Context, req request) (jsonv.Value, *mcp.Error) {
	tool := clean.Cut(req.params.text("name"), 2*toolref.MaxName)
	if tool == "" {
		return nil, errorf(mcp.CodeInvalidParams, "params.name: must be the name of a tool")
	}
	arguments := req.params["arguments"]
	if isEmpty(arguments) {
		arguments = jsonv.Value("{}")
	}
	if req.revision.Stateless() {
		if failure := x.checkParamHeaders(ctx, tool, arguments); failure != nil {
			return nil, failure
		}
	} else {
		// In older revisions, hanging up does not cancel a call.
		ctx = x.authorized
	}

	started := time.Now()
	parent := cmp.Or(req.meta.text(telemetry.ParentKey), x.header.Get(telemetry.ParentKey))
	ctx, endSpan := telemetry.Serve(ctx, req.method, parent)
	resp, err := x.Caller.Call(ctx, &policyv1.CallToolRequest{
		Tool:           tool,
		ArgumentsJson:  string(arguments),
		MetaJson:       x.metaForServer(req),
		MaxResultBytes: math.MaxInt32,
	}, x.relay(req))
	answer, reason := resultOf(ctx, resp, err)
	endSpan(string(reason))
	serve.Count(callMetric, string(reason), time.Since(started))
	return req.revision.Result(answer), nil
}

// resultOf also returns the reason, if the result is a refusal.
func resultOf(ctx context.Context, resp *policyv1.CallToolResponse, err error) (jsonv.Value, apierr.Reason) {
	if err != nil {
		// Clients show a model a tool's error, and often not a protocol's.
		refusal := public(ctx, err)
		return jsonv.Value(result.Error(sentence(refusal), nil)), refusal.Reason
	}
	answer := jsonv.Value(resp.GetResultJson())
	if resp.GetNewSession() {
		answer = result.WithMeta(answer, "toolcrib/newSession", jsonv.Value("true"))
	}
	return answer, ""
}

// metaForServer returns a call's _meta, less what is between the client and
// toolcrib alone. The catalog decides how much of it the server gets.
func (x *exchange) metaForServer(req request) string {
	meta := jsonv.Value("{}")
	if len(req.meta) > 0 {
		meta = jsonv.Edit(req.params["_meta"], func(name string, value jsonv.Value) jsonv.Value {
			if name == progressTokenKey || strings.HasPrefix(name, "io.modelcontextprotocol/") {
				return nil
			}
			return value
		})
	}
	// An instrumented HTTP client puts its trace context in headers.
	if req.meta[telemetry.ParentKey] == nil && x.header.Get(telemetry.ParentKey) != "" {
		meta = jsonv.Set(meta, telemetry.ParentKey, jsonv.Quote(x.header.Get(telemetry.ParentKey)))
		if state := x.header.Values("Tracestate"); len(state) > 0 {
			meta = jsonv.Set(meta, "tracestate", jsonv.Quote(strings.Join(state, ",")))
		}
	}
	if string(meta) == "{}" {
		return ""
	}
	return string(meta)
}

// checkParamHeaders holds Mcp-Param headers to the arguments that they mirror,
// since a proxy in front of policy may have acted on the headers.
func (x *exchange) checkParamHeaders(ctx context.Context, tool string, arguments jsonv.Value) *mcp.Error {
	schema := x.offeredSchema(ctx, tool)
	if !strings.Contains(schema, "x-mcp-header") {
		return nil
	}
	// No client acts on annotations that are wrong, so those ask for no headers.
	mirrored, _ := mcp.ParamHeaders(jsonv.Value(schema))
	for _, param := range mirrored {
		if !param.Agrees(x.header.Values(param.Header), arguments) {
			return errorf(mcp.CodeHeaderMismatch, "the %s header does not match the argument that it mirrors", param.Header)
		}
	}
	return nil
}

// offeredSchema returns the input schema of a tool that the bot can see. For any
// other it returns "", and the call itself is refused and audited.
func (x *exchange) offeredSchema(ctx context.Context, tool string) string {
	subject, err := call.Subject(ctx, "", "")
	if err != nil {
		return ""
	}
	decision, err := x.Decider.Decide(ctx, decide.Question{
		Subject: subject,
		Kind:    store.KindMCP,
		Ref:     tool,
		Cached:  true,
	})
	if err != nil || (decision.Refusal != nil && decision.Refusal.Reason != apierr.ArgumentsNeeded) {
		return ""
	}
	return decision.Tool.GetInputSchemaJson()
}
