package mcpserver

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolcrib/toolcrib/services/policy/internal/call"
	"github.com/toolcrib/toolcrib/services/policy/internal/watch"
)

// keepAlive keeps proxies from closing a quiet stream.
const keepAlive = 25 * time.Second

// watch returns a watcher of ctx's bot that has taken in how things stand.
func (e *Endpoint) watch(ctx context.Context) (*watch.Watcher, error) {
	subject, _ := call.Subject(ctx, "", "")
	watcher := e.Hub.Watch(ctx, subject)
	_, err := watcher.Next(ctx)
	return watcher, err
}

// announceChanges serves a subscription. The context ends if the watch does.
func (x *exchange) announceChanges(ctx context.Context) (context.Context, context.CancelFunc, error) {
	ctx, cancel := context.WithCancel(ctx)
	watcher, err := x.watch(ctx)
	if err != nil {
		cancel()
		return context.WithoutCancel(ctx), nil, err
	}
	go func() {
		defer cancel()
		for _, err := watcher.Next(ctx); err == nil; _, err = watcher.Next(ctx) {
			// The SDK announces only changes to its own table, which no listing reads.
			x.server.AddTool(&mcp.Tool{Name: "changed", InputSchema: json.RawMessage(`{"type":"object"}`)}, nil)
		}
	}()
	return ctx, cancel, nil
}

// wantsLegacyStream tells a streamable client of an older revision from one of
// HTTP+SSE, which would wait for an endpoint for ever.
func wantsLegacyStream(r *http.Request) bool {
	return strings.Contains(r.Header.Get("Accept"), "text/event-stream") && r.Header.Get("Mcp-Protocol-Version") != "" && !stateless(r)
}

// serveLegacyStream is the GET stream, which the SDK has only with sessions.
func (e *Endpoint) serveLegacyStream(w http.ResponseWriter, r *http.Request) {
	watcher, err := e.watch(r.Context())
	if err != nil {
		refuse(w, r, err)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	const changed = `data: {"jsonrpc":"2.0","method":"notifications/tools/list_changed"}` + "\n\n"
	// Without a session there is no telling what the client missed before it connected.
	for event := changed; ; {
		if _, err := io.WriteString(w, event); err != nil || http.NewResponseController(w).Flush() != nil {
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), keepAlive)
		_, err := watcher.Next(ctx)
		quiet := errors.Is(ctx.Err(), context.DeadlineExceeded)
		cancel()
		switch {
		case err == nil:
			event = changed
		case quiet:
			event = ":\n\n"
		default:
			return
		}
	}
}
