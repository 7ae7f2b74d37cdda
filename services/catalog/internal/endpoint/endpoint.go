// Package endpoint is the stored form of how to reach a server.
//
// Secrets go in sealed and come out only as an upstream.Target. The API's view
// of an endpoint has a placeholder wherever one is stored.
package endpoint

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/google/uuid"

	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/services/catalog/internal/egress"
	"github.com/toolcrib/toolcrib/services/catalog/internal/seal"
	"github.com/toolcrib/toolcrib/services/catalog/internal/upstream"
)

// Placeholder stands for a secret in reads, and means "keep" in writes.
const Placeholder = "REDACTED"

// Endpoint has exactly one of HTTP and Stdio. Its JSON form is stored.
type Endpoint struct {
	HTTP  *HTTP  `json:"http,omitempty"`
	Stdio *Stdio `json:"stdio,omitempty"`
	// Secrets holds the values that the rest only names, by slot.
	Secrets map[string]seal.Value `json:"secrets,omitempty"`
}

// HTTP is a server reached over HTTP.
type HTTP struct {
	// URL has no query.
	URL string `json:"url"`
	// Query holds the names of the query's parameters, in order and as
	// written. One without "=" is all value, and has the name "".
	Query         []string `json:"query,omitempty"`
	Transport     string   `json:"transport"`
	Headers       []string `json:"headers,omitempty"`
	CAPEM         string   `json:"ca_pem,omitempty"`
	ServerName    string   `json:"server_name,omitempty"`
	ClientCertPEM string   `json:"client_cert_pem,omitempty"`
	OAuth         *OAuth   `json:"oauth,omitempty"`
}

// Stdio is a server that runs as a child process.
type Stdio struct {
	Command    string   `json:"command"`
	Args       []string `json:"args,omitempty"`
	Env        []string `json:"env,omitempty"`
	WorkingDir string   `json:"working_dir,omitempty"`
}

// Decode reads a stored endpoint.
func Decode(data []byte) (Endpoint, error) {
	var e Endpoint
	err := json.Unmarshal(data, &e)
	return e, err
}

// Encode returns the form to store. Equal endpoints encode the same.
func (e Endpoint) Encode() []byte {
	data, _ := json.Marshal(e) // Strings only, so it cannot fail.
	return data
}

// Show sets a server's endpoint, with placeholders for its secrets.
func (e Endpoint) Show(server *catalogv1.Server) {
	hidden := func(names []string) map[string]string {
		m := make(map[string]string, len(names))
		for _, name := range names {
			m[name] = Placeholder
		}
		return m
	}
	if s := e.Stdio; s != nil {
		server.Endpoint = &catalogv1.Server_Stdio{Stdio: &catalogv1.StdioEndpoint{
			Command: s.Command, Args: s.Args, Env: hidden(s.Env), WorkingDir: s.WorkingDir,
		}}
		return
	}
	h := e.HTTP
	shown := &catalogv1.HttpEndpoint{
		Url:       h.withQuery(func(string) string { return Placeholder }),
		Transport: h.transport(),
		Headers:   hidden(h.Headers),
		Oauth:     e.showOAuth(),
	}
	if h.CAPEM+h.ServerName+h.ClientCertPEM != "" {
		shown.Tls = &catalogv1.Tls{CaPem: h.CAPEM, ServerName: h.ServerName, ClientCertPem: h.ClientCertPEM}
		if h.ClientCertPEM != "" {
			shown.Tls.ClientKeyPem = Placeholder
		}
	}
	server.Endpoint = &catalogv1.Server_Http{Http: shown}
}

// Open unseals the endpoint of the server with this uid.
func (e Endpoint) Open(ring *seal.Ring, uid uuid.UUID) (upstream.Target, error) {
	secrets := make(map[string]string, len(e.Secrets))
	for slot, sealed := range e.Secrets {
		var err error
		if secrets[slot], err = ring.Open(seal.Place{Server: uid, Slot: slot}, sealed); err != nil {
			return upstream.Target{}, err
		}
	}
	target := upstream.Target{Secrets: slices.Collect(maps.Values(secrets))}
	if s := e.Stdio; s != nil {
		target.Stdio = &upstream.Stdio{Command: s.Command, Args: s.Args, Dir: s.WorkingDir}
		for _, name := range s.Env {
			target.Stdio.Env = append(target.Stdio.Env, name+"="+secrets[envSlot(name)])
		}
		return target, nil
	}

	h := e.HTTP
	address, err := url.Parse(h.withQuery(func(slot string) string { return secrets[slot] }))
	if err != nil {
		return upstream.Target{}, errBadURL
	}
	for _, values := range address.Query() {
		target.Secrets = append(target.Secrets, values...)
	}
	target.HTTP = &upstream.HTTP{URL: address, Transport: h.transport(), Header: http.Header{}, TLS: h.tls(secrets[clientKeySlot])}
	for _, name := range h.Headers {
		target.HTTP.Header.Set(name, secrets[headerSlot(name)])
	}
	return target, nil
}

// secret unseals one slot, or returns "" if it is empty.
func (e Endpoint) secret(ring *seal.Ring, uid uuid.UUID, slot string) (string, error) {
	if sealed, ok := e.Secrets[slot]; ok {
		return ring.Open(seal.Place{Server: uid, Slot: slot}, sealed)
	}
	return "", nil
}

func (h *HTTP) transport() catalogv1.Transport {
	return catalogv1.Transport(catalogv1.Transport_value[h.Transport])
}

func (h *HTTP) tls(clientKey string) egress.TLS {
	return egress.TLS{CAPEM: h.CAPEM, ServerName: h.ServerName, ClientCertPEM: h.ClientCertPEM, ClientKeyPEM: clientKey}
}

func (h *HTTP) withQuery(value func(slot string) string) string {
	if len(h.Query) == 0 {
		return h.URL
	}
	pairs := make([]string, len(h.Query))
	for i, name := range h.Query {
		if pairs[i] = value(querySlot(h.Query, i)); name != "" {
			pairs[i] = name + "=" + pairs[i]
		}
	}
	return h.URL + "?" + strings.Join(pairs, "&")
}

// Slots are sealed into their values, so their spelling can never change.

const (
	clientKeySlot    = "tls:client_key_pem"
	clientSecretSlot = "oauth:client_secret"
)

func headerSlot(name string) string { return "header:" + strings.ToLower(name) }

func envSlot(name string) string { return "env:" + name }

// querySlot adds a "+" for each earlier parameter of the same name.
func querySlot(names []string, i int) string {
	repeats := 0
	for _, earlier := range names[:i] {
		if earlier == names[i] {
			repeats++
		}
	}
	return "query:" + names[i] + "=" + strings.Repeat("+", repeats)
}
