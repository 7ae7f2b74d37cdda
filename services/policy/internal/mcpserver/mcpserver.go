// Package mcpserver serves a bot's tools to MCP clients, over streamable HTTP.
//
// It keeps no sessions, so any replica can take any request. Each request gets a
// server of its own that knows one bot, and calls go the way that CallTool's do.
package mcpserver

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/auth"
	"github.com/toolcrib/toolcrib/internal/serve"
	"github.com/toolcrib/toolcrib/services/policy/internal/call"
	"github.com/toolcrib/toolcrib/services/policy/internal/decide"
	"github.com/toolcrib/toolcrib/services/policy/internal/holder"
	"github.com/toolcrib/toolcrib/services/policy/internal/pause"
	"github.com/toolcrib/toolcrib/services/policy/internal/toolset"
	"github.com/toolcrib/toolcrib/services/policy/internal/watch"
)

// Options say where the endpoint is served.
type Options struct {
	Listen string   `name:"mcp-listen" placeholder:"HOST:PORT" help:"Address to serve MCP on, at /mcp. Without it, the endpoint is off."`
	Hosts  []string `name:"mcp-host" placeholder:"NAME" help:"A name by which clients reach the endpoint, beside loopback ones. Repeat it for more. Needed off loopback."`
}

// Check returns what is wrong with the options.
func (o Options) Check() error {
	if host, _, err := net.SplitHostPort(o.Listen); err == nil && !serve.Loopback(host) && len(o.Hosts) == 0 {
		return errors.New("--mcp-host: is needed when --mcp-listen is off loopback")
	}
	if slices.ContainsFunc(o.Hosts, func(host string) bool { return strings.Contains(host, "/") }) {
		return errors.New("--mcp-host: must be a name such as tools.example.com, not a URL")
	}
	return nil
}

// allows guards against DNS rebinding. Ports do not matter to that.
func (o Options) allows(hostPort string) bool {
	name := func(hostPort string) string { return strings.ToLower((&url.URL{Host: hostPort}).Hostname()) }
	return serve.Loopback(name(hostPort)) || slices.ContainsFunc(o.Hosts, func(host string) bool { return name(host) == name(hostPort) })
}

// Endpoint is what the endpoint works with.
type Endpoint struct {
	Options
	Tokens          *holder.Tokens
	Decider         *decide.Decider
	Shelf           *toolset.Shelf
	Caller          *call.Caller
	Hub             *watch.Hub
	Pause           *pause.Gate
	MaxRequestBytes int
}

// Handler serves the endpoint at /mcp.
func (e *Endpoint) Handler() http.Handler {
	protocol := mcp.NewStreamableHTTPHandler(e.server, &mcp.StreamableHTTPOptions{
		Stateless: true, PropagateRequestCancellation: true, MaxRequestBodyBytes: int64(e.MaxRequestBytes), StreamKeepAlive: keepAlive,
		DisableLocalhostProtection: true, // allows does more.
	})
	mux := http.NewServeMux()
	mux.HandleFunc("/mcp", func(w http.ResponseWriter, r *http.Request) {
		ctx, stop, err := e.admit(r)
		if err != nil {
			refuse(w, r, err)
			return
		}
		defer stop(nil)
		w.Header().Set("Cache-Control", "no-store")
		if r = r.WithContext(ctx); r.Method == http.MethodGet && wantsLegacyStream(r) {
			e.serveLegacyStream(w, r)
		} else {
			protocol.ServeHTTP(w, r)
		}
	})
	return mux
}

// admit returns a context that carries the bot, and ends when its token does or
// policy pauses.
func (e *Endpoint) admit(r *http.Request) (context.Context, context.CancelCauseFunc, error) {
	if !e.allows(r.Host) {
		return nil, nil, apierr.RoleDenied.Errorf("the Host header is not one of policy's --mcp-host names")
	}
	for _, header := range r.Header.Values("Origin") {
		if origin, err := url.Parse(header); err != nil || !e.allows(origin.Host) {
			return nil, nil, apierr.RoleDenied.Errorf("the Origin header is not one of policy's --mcp-host names")
		}
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); !strings.EqualFold(scheme, "Bearer") || !strings.HasPrefix(token, auth.BotTokenPrefix) {
		return nil, nil, apierr.Unauthenticated.Errorf(`send a bot's own token, from CreateBotToken, in the header "Authorization: Bearer TOKEN"`)
	}
	p, err := e.verify(r.Context(), token)
	if err != nil {
		return nil, nil, err
	}
	ctx, stop := auth.While(auth.NewContext(r.Context(), p), func(ctx context.Context) error {
		_, err := e.verify(ctx, token)
		return err
	})
	return ctx, stop, nil
}

// verify returns the bot that a token stands for, if it may be served.
func (e *Endpoint) verify(ctx context.Context, token string) (auth.Principal, error) {
	p, err := e.Tokens.Verify(ctx, token)
	if err != nil {
		return auth.Principal{}, err
	}
	return p, e.Pause.Check(ctx)
}

func refuse(w http.ResponseWriter, r *http.Request, err error) {
	e, status := public(r.Context(), err), http.StatusServiceUnavailable
	switch e.Reason {
	case apierr.Unauthenticated:
		status = http.StatusUnauthorized
		w.Header().Set("WWW-Authenticate", `Bearer realm="toolcrib"`)
	case apierr.RoleDenied:
		status = http.StatusForbidden
	}
	http.Error(w, e.Message, status)
}

// public logs an error and returns what a client may be told of it.
func public(ctx context.Context, err error) *apierr.Error {
	e := serve.Public(ctx, err)
	slog.Log(ctx, serve.LevelOf(e), "mcp", "principal", auth.From(ctx).Name, "reason", e.Reason, "error", err.Error())
	return e
}
