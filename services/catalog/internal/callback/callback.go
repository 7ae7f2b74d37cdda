// Package callback serves the catalog's two pages for OAuth: the one that a
// person comes back to after signing in, and the client metadata document.
//
// A link can be passed to someone it was not meant for, so the page says plainly
// whose credential has just been set.
package callback

import (
	"cmp"
	"errors"
	"fmt"
	"html/template"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/serve"
	"github.com/toolcrib/toolcrib/services/catalog/internal/credential"
	"github.com/toolcrib/toolcrib/services/catalog/internal/oauth"
)

const (
	callbackPath = "/oauth/callback"
	metadataPath = "/oauth/client.json"
	none         = "none"
)

// Options say where the pages are served, and where the world finds them.
type Options struct {
	Listen            string `name:"http-listen" placeholder:"HOST:PORT" help:"Address to serve the OAuth callback on. Without it, StartAuthorization is off."`
	PublicURL         string `name:"public-url" placeholder:"URL" help:"Where browsers reach --http-listen, the same for every replica. Needed off loopback."`
	ClientMetadataURL string `name:"client-metadata-url" placeholder:"URL" help:"Where authorization servers can fetch /oauth/client.json, or \"none\" if they cannot. Default: under an https --public-url."`
}

// URLs checks the options, and returns the public URLs of the two pages. Each is
// empty if there is no such page.
func (o Options) URLs(overTLS bool) (redirect, metadata string, err error) {
	if o.Listen == "" {
		if o.PublicURL+o.ClientMetadataURL != "" {
			return "", "", errors.New("--public-url and --client-metadata-url: need --http-listen")
		}
		return "", "", nil
	}
	base := "http://" + o.Listen
	if overTLS {
		base = "https://" + o.Listen
	}
	if host, _, _ := net.SplitHostPort(o.Listen); o.PublicURL == "" && !serve.Loopback(host) {
		return "", "", errors.New("--public-url: is needed unless --http-listen is HOST:PORT on loopback")
	}
	base = strings.TrimSuffix(cmp.Or(o.PublicURL, base), "/")
	if err := oauth.CheckURL(base); err != nil || strings.ContainsAny(base, "?#") {
		return "", "", errors.New("--public-url: must be an https URL without a query, or an http one on loopback")
	}
	switch metadata = o.ClientMetadataURL; {
	case metadata == none:
		metadata = ""
	case metadata != "":
		if u, err := url.Parse(metadata); err != nil || u.Scheme != "https" || len(u.Path) < 2 {
			return "", "", fmt.Errorf("--client-metadata-url: must be an https URL with a path, or %q", none)
		}
	case strings.HasPrefix(o.PublicURL, "https:"):
		metadata = base + metadataPath
	}
	return base + callbackPath, metadata, nil
}

// Handler serves the pages under any prefix, so a proxy need not strip one.
func Handler(vault *credential.Vault, opts credential.Options) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method != http.MethodGet:
			// A link checker's HEAD must not use the state up.
			w.Header().Set("Allow", http.MethodGet)
			http.Error(w, "only GET", http.StatusMethodNotAllowed)
		case strings.HasSuffix(r.URL.Path, callbackPath):
			finish(w, r, vault)
		case strings.HasSuffix(r.URL.Path, metadataPath) && opts.ClientMetadataURL != "":
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(oauth.ClientDocument(opts.ClientMetadataURL, opts.RedirectURL))
		default:
			http.NotFound(w, r)
		}
	})
}

var page = template.Must(template.New("page").Parse(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{if .Problem}}Not connected{{else}}Connected{{end}} · toolcrib</title>
<body style="font: 1.1rem/1.5 system-ui, sans-serif; max-width: 36rem; margin: 4rem auto; padding: 0 1rem">
{{- define "server"}}<strong>{{.ServerID}}</strong>{{with .DisplayName}} (<bdi>{{.}}</bdi>){{end}}{{end}}
{{- if .Problem}}
<h1>Not connected</h1>
{{if .ServerID}}<p>Your account was not connected to the server {{template "server" .}}.</p>{{end}}
<p>The reason: {{.Problem}}.</p>
{{- else}}
<h1>Connected</h1>
{{if .User -}}
<p>Bots that act for the user <strong><bdi>{{.User}}</bdi></strong> will now use your account on the server {{template "server" .}}.</p>
<p>If you are not that user, revoke toolcrib's access in your account and tell your administrator.</p>
{{- else -}}
<p>Your account is now the shared credential of the server {{template "server" .}}.</p>
<p>If you did not mean to share it, revoke toolcrib's access in your account and tell your administrator.</p>
{{- end}}
<p>You can close this page.</p>
{{- end}}
</body>
</html>
`))

type outcome struct {
	credential.Connection
	Problem string
}

func finish(w http.ResponseWriter, r *http.Request, vault *credential.Vault) {
	connection, err := vault.Finish(r.Context(), r.URL.Query())
	shown, status := outcome{Connection: connection}, http.StatusOK
	if err != nil {
		slog.WarnContext(r.Context(), "an authorization failed", "server", connection.ServerID, "user", connection.User, "error", err)
		public := serve.Public(r.Context(), err)
		if shown.Problem, status = public.Message, http.StatusServiceUnavailable; public.Reason == apierr.OAuthNotPossible {
			status = http.StatusBadRequest
		}
	}
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	// The page's own URL holds the code.
	header.Set("Cache-Control", "no-store")
	header.Set("Referrer-Policy", "no-referrer")
	w.WriteHeader(status)
	_ = page.Execute(w, shown) // Only a browser that has gone can fail it.
}
