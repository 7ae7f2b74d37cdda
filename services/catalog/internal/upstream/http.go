package upstream

import (
	"context"
	"io"
	"mime"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/internal/telemetry"
	"github.com/toolcrib/toolcrib/services/catalog/internal/egress"
)

const (
	maxRedirects = 5
	maxErrorBody = 16 << 10
	// drainTimeout is how long a server gets to end a stream that it has
	// answered on, so that the connection can be used again.
	drainTimeout = time.Second
)

// wire sits under a transport's HTTP client. It adds the server's headers, and
// turns bad responses into Failures before the transport can quote them.
type wire struct {
	next    http.RoundTripper
	target  *HTTP
	secrets *secrets
	// stream wraps the event stream of the legacy transport, and is nil for
	// streamable HTTP.
	stream func(io.ReadCloser) io.ReadCloser
	// moved is where the session's posts go, if the handshake was redirected.
	moved atomic.Pointer[url.URL]
}

func (d *dialer) client(stream func(io.ReadCloser) io.ReadCloser) *http.Client {
	return &http.Client{Transport: &wire{
		next:    d.http,
		target:  d.target.HTTP,
		secrets: d.secrets,
		stream:  stream,
	}, CheckRedirect: checkRedirect}
}

func checkRedirect(req *http.Request, via []*http.Request) error {
	switch origin := egress.Origin(req.URL); {
	case origin != egress.Origin(via[0].URL):
		return fail(failEgress, "the server redirects to another origin, %s, which was refused; register that URL if you trust it", clean.Brief(origin, 200))
	case req.Method != via[0].Method:
		return fail(failHTTP, "the server redirects with HTTP %d, which would drop the request's body; register the URL that it points to", req.Response.StatusCode)
	case len(via) > maxRedirects:
		return fail(failHTTP, "the server redirects more than %d times", maxRedirects)
	}
	return nil
}

func (w *wire) RoundTrip(req *http.Request) (*http.Response, error) {
	x, _ := req.Context().Value(exchangeKey{}).(*exchange)
	// Our answers to a server's own requests come through on the same context.
	if x != nil && w.stream == nil && x.claimed.CompareAndSwap(false, true) {
		return w.exchange(req, x)
	}
	resp, err := w.send(req.Context(), req, x)
	if err != nil || redirect(resp) {
		return resp, err
	}
	switch {
	case resp.StatusCode >= 300 && req.Method == http.MethodGet && w.stream == nil:
		// The transport decides what a refusal of its optional stream means.
		_ = resp.Body.Close()
		resp.Body = http.NoBody
	case resp.StatusCode >= 300:
		return nil, refusal(resp)
	case req.Method == http.MethodGet && w.stream != nil:
		if mediaType(resp) != "text/event-stream" {
			return nil, notMCP(resp)
		}
		resp.Body = w.stream(resp.Body)
	}
	return resp, nil
}

// exchange carries a request whose response holds its result.
func (w *wire) exchange(req *http.Request, x *exchange) (*http.Response, error) {
	// The transport cancels its context the moment it has a result, which would
	// close the connection, and so cost a TLS handshake on every call.
	ctx, cancel := context.WithCancel(context.WithoutCancel(req.Context()))
	unlink := context.AfterFunc(req.Context(), cancel)
	resp, err := w.send(ctx, req, x)
	switch {
	case err != nil:
		cancel()
		return nil, err
	case redirect(resp):
		x.claimed.Store(false)
		return resp, nil
	case resp.StatusCode >= 300:
		return nil, refusal(resp)
	}
	body := &resultBody{body: resp.Body, x: x, cancel: cancel, events: mediaType(resp) == "text/event-stream"}
	if !body.events && mediaType(resp) != "application/json" {
		return nil, notMCP(resp)
	}
	if body.events && unlink() {
		context.AfterFunc(x.ctx, func() {
			if x.answered.Load() {
				time.AfterFunc(drainTimeout, cancel)
			} else {
				cancel()
			}
		})
	}
	resp.Body = body
	return resp, nil
}

func (w *wire) send(ctx context.Context, req *http.Request, x *exchange) (*http.Response, error) {
	if x != nil {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { x.sent.Store(true) }})
	}
	req = req.Clone(ctx)
	// The client sets this on a redirect, and it holds the URL's query.
	req.Header.Del("Referer")
	redirected := req.Response != nil
	if moved := w.moved.Load(); moved != nil && req.Method == http.MethodPost && !redirected {
		req.URL = moved
	}
	for name, values := range w.target.Header {
		if _, ours := req.Header[name]; !ours {
			req.Header[name] = values
		}
	}
	if x != nil && x.traceparent != "" {
		req.Header.Set(telemetry.ParentKey, x.traceparent)
	}
	if token := w.secrets.bearer(); token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	isCall := x != nil && x.method == mcp.MethodToolsCall
	if isCall {
		// With this, net/http would send a call again after a reset or a lost connection.
		req.GetBody = nil
	}
	resp, err := w.next.RoundTrip(req)
	switch {
	case err != nil:
		return nil, err
	case isCall && redirect(resp):
		// The tool may have run before the redirect. The next handshake follows it.
		_ = resp.Body.Close()
		f := fail(failHTTP, "the server answered the call with a redirect, HTTP %d", resp.StatusCode)
		f.sessionGone = true
		return nil, f
	case redirected && req.Method == http.MethodPost && resp.StatusCode < http.StatusMultipleChoices:
		w.moved.Store(req.URL)
	}
	return resp, nil
}

func redirect(resp *http.Response) bool {
	return resp.StatusCode/100 == 3 && resp.Header.Get("Location") != ""
}

func mediaType(resp *http.Response) string {
	name, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	return name
}

func notMCP(resp *http.Response) *Failure {
	_ = resp.Body.Close()
	return fail(failProtocol, "the server answered HTTP %d with content type %q, which is not MCP; check the URL",
		resp.StatusCode, clean.Brief(mediaType(resp), 100))
}
