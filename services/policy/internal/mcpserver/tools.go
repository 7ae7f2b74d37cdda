package mcpserver

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/internal/jsonv"
	"github.com/toolcrib/toolcrib/internal/result"
	"github.com/toolcrib/toolcrib/internal/toolref"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/call"
	"github.com/toolcrib/toolcrib/services/policy/internal/decide"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

// verbatim is a result that is already JSON.
type verbatim struct {
	mcp.ResultBase
	json jsonv.Value
}

func (v *verbatim) MarshalJSON() ([]byte, error) { return v.json, nil }

// result adds what the stateless revision requires, and older servers leave out.
func (x *exchange) result(object jsonv.Value) mcp.Result {
	if stateless(x.request) {
		object = jsonv.Set(object, "resultType", jsonv.Quote("complete"))
	}
	return &verbatim{json: object}
}

func (x *exchange) list(ctx context.Context, params *mcp.ListToolsParams) (mcp.Result, error) {
	req := &policyv1.ListToolsRequest{}
	if params != nil {
		req.PageToken = params.Cursor
	}
	resp, err := x.Shelf.List(ctx, req)
	if err != nil {
		return nil, err
	}
	definitions := make([][]byte, len(resp.GetTools()))
	for i, tool := range resp.GetTools() {
		definitions[i] = definition(tool, !stateless(x.request))
	}
	out := []byte(`{"ttlMs":0,"cacheScope":"private",`)
	if next := resp.GetNextPageToken(); next != "" {
		out = fmt.Appendf(out, `"nextCursor":%s,`, jsonv.Quote(next))
	}
	return x.result(fmt.Appendf(out, `"tools":[%s]}`, bytes.Join(definitions, []byte(",")))), nil
}

// call also returns the reason, if the result is a refusal.
func (x *exchange) call(ctx context.Context, req *mcp.CallToolRequest) (mcp.Result, apierr.Reason) {
	// The SDK lets a call outlive its request, as older revisions ask. It must
	// not outlive its token.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(x.request.Context(), func() {
		if apierr.As(context.Cause(x.request.Context())) != nil {
			cancel()
		}
	})()

	arguments := req.Params.Arguments
	if jsonv.Absent(jsonv.Value(arguments)) {
		arguments = json.RawMessage("{}")
	}
	var notify call.Notify
	if req.Params.GetProgressToken() != nil || !stateless(x.request) {
		notify = func(notice *catalogv1.StreamToolResponse) { x.relay(ctx, req, notice) }
	}
	resp, err := x.Caller.Call(ctx, &policyv1.CallToolRequest{
		Tool: clean.Cut(req.Params.Name, 2*toolref.MaxName), ArgumentsJson: string(arguments), MaxResultBytes: math.MaxInt32,
	}, notify)
	if err == nil {
		out := jsonv.Value(resp.GetResultJson())
		if resp.GetNewSession() {
			out = result.WithMeta(out, "toolcrib/newSession", jsonv.Value("true"))
		}
		return x.result(out), ""
	}
	// Clients show a model a tool's error, and often not a protocol's.
	refusal := public(ctx, err)
	return x.result(jsonv.Value(result.Error(sentence(refusal), nil))), refusal.Reason
}

// expectHeaders gives the SDK the schema of the tool about to be called, so that
// it holds Mcp-Param headers to the arguments that they mirror.
func (x *exchange) expectHeaders() {
	ctx, name := x.request.Context(), x.request.Header.Get("Mcp-Name")
	subject, _ := call.Subject(ctx, "", "")
	decision, err := x.Decider.Decide(ctx, decide.Question{Subject: subject, Kind: store.KindMCP, Ref: name, Cached: true})
	offered := err == nil && (decision.Refusal == nil || decision.Refusal.Reason == apierr.ArgumentsNeeded)
	if offered && strings.Contains(decision.Tool.GetInputSchemaJson(), "x-mcp-header") {
		// It panics on annotations that no client would act on.
		defer func() { _ = recover() }()
		x.server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(inputSchema(decision.Tool, false))}, nil)
	}
}

// relay ignores errors, since a client that has gone only misses the notice.
func (x *exchange) relay(ctx context.Context, req *mcp.CallToolRequest, notice *catalogv1.StreamToolResponse) {
	if p, token := notice.GetProgress(), req.Params.GetProgressToken(); p != nil && token != nil {
		_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
			ProgressToken: token, Progress: p.GetProgress(), Total: p.GetTotal(), Message: p.GetMessage(),
		})
	}
	var log struct {
		Level  mcp.LoggingLevel `json:"level"`
		Logger string           `json:"logger"`
		Data   json.RawMessage  `json:"data"`
	}
	if json.Unmarshal([]byte(notice.GetLogJson()), &log) == nil && !stateless(x.request) {
		_ = req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: log.Level, Logger: log.Logger, Data: log.Data})
	}
}
