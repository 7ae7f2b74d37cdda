package mcpserver

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/serve"
	"github.com/toolcrib/toolcrib/internal/telemetry"
)

const statelessRevision = "2026-07-28"

// exchange is one HTTP request.
type exchange struct {
	*Endpoint
	request *http.Request
	server  *mcp.Server
}

func (e *Endpoint) server(r *http.Request) *mcp.Server {
	capabilities := &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}}
	if !stateless(r) {
		capabilities.Logging = &mcp.LoggingCapabilities{}
	}
	x := &exchange{e, r, mcp.NewServer(&mcp.Implementation{Name: "toolcrib", Version: serve.Version()}, &mcp.ServerOptions{Capabilities: capabilities})}
	if stateless(r) && r.Header.Get("Mcp-Method") == "tools/call" {
		x.expectHeaders()
	}
	x.server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (result mcp.Result, err error) {
			// The SDK has this on a goroutine of its own, where a panic would end the process.
			defer func() {
				if p := recover(); p != nil {
					slog.ErrorContext(ctx, "mcp", "error", fmt.Sprintf("panic: %v\n%s", p, debug.Stack()))
					result, err = nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "internal error; the service's log has the cause"}
				}
			}()
			return x.handle(ctx, method, req, next)
		}
	})
	return x.server
}

func stateless(r *http.Request) bool {
	return r.Header.Get("Mcp-Protocol-Version") >= statelessRevision
}

// handle does tools itself: the SDK's handlers would decode and encode their JSON.
func (x *exchange) handle(ctx context.Context, method string, req mcp.Request, next mcp.MethodHandler) (mcp.Result, error) {
	switch started := time.Now(); req := req.(type) {
	case *mcp.ListToolsRequest:
		result, err := x.list(ctx, req.Params)
		if err != nil {
			serve.Count("mcp/tools/list", string(serve.Public(ctx, err).Reason), time.Since(started))
			return nil, rpcError(ctx, err)
		}
		serve.Count("mcp/tools/list", "", time.Since(started))
		return result, nil
	case *mcp.CallToolRequest:
		parent, _ := req.Params.Meta[telemetry.ParentKey].(string)
		ctx, endSpan := telemetry.Serve(ctx, method, cmp.Or(parent, x.request.Header.Get(telemetry.ParentKey)))
		result, reason := x.call(ctx, req)
		endSpan(string(reason))
		serve.Count("mcp/tools/call", string(reason), time.Since(started))
		return result, nil
	case *mcp.SubscriptionsListenRequest:
		ctx, stop, err := x.announceChanges(ctx)
		if err != nil {
			return nil, rpcError(ctx, err)
		}
		defer stop()
		return next(ctx, method, req)
	}
	switch method {
	case "initialize", "server/discover", "ping", "logging/setLevel", "notifications/initialized", "notifications/cancelled":
	default:
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "toolcrib offers tools only"}
	}
	result, err := next(ctx, method, req)
	if err != nil {
		return nil, err
	}
	switch result := result.(type) {
	case *mcp.InitializeResult:
		result.Instructions = x.guidance(ctx)
	case *mcp.DiscoverResult:
		result.Instructions, result.CacheScope = x.guidance(ctx), "private"
	}
	return result, nil
}

// guidance is left out if it cannot be had, since tools/list will say why.
func (x *exchange) guidance(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	text, _, _ := x.Shelf.Guidance(ctx)
	return text
}

func rpcError(ctx context.Context, err error) error {
	e, code := public(ctx, err), int64(jsonrpc.CodeInternalError)
	if e.Reason == apierr.InvalidPageToken || e.Reason == apierr.ListChanged {
		code = jsonrpc.CodeInvalidParams
	}
	return &jsonrpc.Error{Code: code, Message: sentence(e)}
}

func sentence(e *apierr.Error) string { return string(e.Reason) + ": " + e.Message }
