// Package mcpserver serves a bot's tools to MCP clients, over streamable HTTP.
//
// It keeps no sessions, so any replica can take any request, and calls go the way
// that CallTool's do. It sends exactly what a client's revision defines, and
// accepts whatever has only one meaning.
package mcpserver

import (
	"context"
	"net/http"
	"path"

	"github.com/toolcrib/toolcrib/services/policy/internal/call"
	"github.com/toolcrib/toolcrib/services/policy/internal/holder"
	"github.com/toolcrib/toolcrib/services/policy/internal/pause"
	"github.com/toolcrib/toolcrib/services/policy/internal/toolset"
	"github.com/toolcrib/toolcrib/services/policy/internal/watch"
)

// Endpoint is what the endpoint works with.
type Endpoint struct {
	Options
	Tokens          *holder.Tokens
	Shelf           *toolset.Shelf
	Caller          *call.Caller
	Hub             *watch.Hub
	Pause           *pause.Gate
	MaxRequestBytes int
}

// Handler serves the endpoint at /mcp.
func (e *Endpoint) Handler() http.Handler { return http.HandlerFunc(e.route) }

func (e *Endpoint) route(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if err := e.checkOrigin(w, r); err != nil {
		refuse(w, r, err)
		return
	}
	if r.Method == http.MethodOptions {
		answerPreflight(w, r)
		return
	}
	// A redirect would not do for a stray slash, since clients drop the body or the token.
	if path.Clean(r.URL.Path) != "/mcp" {
		notFound(w)
		return
	}

	authorized, stop, err := e.authenticate(r)
	if err != nil {
		refuse(w, r, err)
		return
	}
	defer stop(nil)
	connected, disconnect := context.WithCancel(authorized)
	defer disconnect()
	defer context.AfterFunc(r.Context(), disconnect)()
	r = r.WithContext(connected)

	switch {
	case r.Method == http.MethodPost:
		e.servePost(authorized, w, r)
	case r.Method == http.MethodGet && wantsChanges(r.Header):
		e.serveChanges(w, r)
	default:
		// That goes for DELETE too, since there is no session to end.
		w.Header().Set("Allow", http.MethodPost)
		writeProblem(w, http.StatusMethodNotAllowed, "method_not_allowed",
			"this is an MCP endpoint of the streamable HTTP transport; POST a JSON-RPC message to it")
	}
}
