package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/mark3labs/mcp-go/client/transport"

	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/services/catalog/internal/egress"
)

// sseWatch reads over the legacy transport's shoulder, for two things that it
// drops in silence: an endpoint on another origin, and the server's pings.
type sseWatch struct {
	session  *session
	client   *http.Client
	base     *url.URL
	endpoint *url.URL

	event string
	data  []byte
}

func (w *sseWatch) line(line []byte) ([]byte, error) {
	field, value, _ := bytes.Cut(line, []byte(":"))
	switch value = bytes.TrimSpace(value); {
	case string(field) == "event":
		w.event = string(value)
	case string(field) == "data" && len(value) < envelope:
		w.data = bytes.Clone(value)
	case len(bytes.TrimSpace(line)) == 0:
		event, data := w.event, w.data
		w.event, w.data = "", nil
		if event == "endpoint" {
			return line, w.setEndpoint(string(data))
		}
		if req, ok := serverRequest(data); ok && w.endpoint != nil {
			w.reply(answer(req))
		}
	}
	return line, nil
}

func (w *sseWatch) setEndpoint(ref string) error {
	endpoint, err := w.base.Parse(ref)
	if err != nil || ref == "" {
		return fail(failProtocol, "the server's SSE endpoint is not a URL")
	}
	if origin := egress.Origin(endpoint); origin != egress.Origin(w.base) {
		return fail(failEgress, "the server's SSE endpoint is on another origin, %s, and was refused", clean.Brief(origin, 200))
	}
	w.endpoint = endpoint
	return nil
}

// reply does its best: a server that misses an answer can only hang up.
func (w *sseWatch) reply(response *transport.JSONRPCResponse) {
	ctx, cancel := context.WithTimeout(w.session.life, notifyTimeout)
	defer cancel()
	body, _ := json.Marshal(response)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, w.endpoint.String(), bytes.NewReader(body))
	if err != nil {
		return
	}
	req.Header.Set("Content-Type", "application/json")
	if resp, err := w.client.Do(req); err == nil {
		_ = resp.Body.Close()
	}
}
