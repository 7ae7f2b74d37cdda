package upstream

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

// handmadeWays start the ids of handmade servers. "streamable" and "stateless" answer
// with JSON; "events" is streamable HTTP that answers with an event stream.
var (
	postedWays   = []string{"streamable", "events", "stateless"}
	sharedWays   = []string{"sse", "stdio"}
	handmadeWays = slices.Concat(postedWays, sharedWays)
)

// handmade is an MCP server that writes its own envelopes, which mcptest never gets wrong.
type handmade struct {
	// capabilities is JSON. The default offers tools.
	capabilities string
	// answer, if set, gets the handshake, listings and calls.
	answer func(turn)
	// answered, if set, gets each response that the client sends.
	answered func(message string)

	calls atomic.Int32
	// way is the start of the server's id.
	way string
	// streams holds the send function of each legacy SSE stream, by its number.
	streams    sync.Map
	lastStream atomic.Int32
}

// turn is one request to a handmade server.
type turn struct {
	envelope
	// result is what an ordinary server would answer.
	result string
	// send sends one message. As JSON over HTTP, there can be only one.
	send func(message string)
	// status sets the HTTP status, on the posted ways.
	status func(code int)
}

func (x turn) succeed(result string) {
	x.send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, x.ID, result))
}

func (x turn) fail(code int, message string) {
	x.send(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, x.ID, code, message))
}

// sendAs sends a form, with its $ID and $RESULT filled in.
func (x turn) sendAs(form string) {
	x.send(strings.NewReplacer("$ID", string(x.ID), "$RESULT", x.result).Replace(form))
}

// only returns an answer that leaves every other method as it is.
func only(method string, answer func(turn)) func(turn) {
	return func(x turn) {
		if x.Method != method {
			x.succeed(x.result)
			return
		}
		answer(x)
	}
}

// server returns a server to register. Its one tool, "run", answers "ran".
func (h *handmade) server(t *testing.T, id string) *catalogv1.Server {
	h.way, _, _ = strings.Cut(id, "-")
	if h.way == "stdio" {
		return rig.OverPipes(t, id, h.servePipes)
	}
	return rig.OverHTTP(t, id, h)
}

// serve registers the server, and a bot of the same id that may call all its tools.
func (h *handmade) serve(t *testing.T, s *rig.Stack, id string) {
	t.Helper()
	requireHealthy(t, s.Register(h.server(t, id)))
	s.Bot(id, id+"/*")
}

func (h *handmade) receive(message []byte, x turn) {
	_ = json.Unmarshal(message, &x.envelope) // What is not JSON has no id.
	if x.ID == nil {
		return
	}
	if x.Method == "" {
		if h.answered != nil {
			h.answered(string(message))
		}
		return
	}
	if x.Method == "tools/call" {
		h.calls.Add(1)
	}
	x.result = h.resultOf(x.Method)
	switch {
	case x.result == "":
		x.fail(-32601, "Method not found")
	case h.answer == nil || x.Method == "ping":
		x.succeed(x.result)
	default:
		h.answer(x)
	}
}

func (h *handmade) resultOf(method string) string {
	capabilities := h.capabilities
	if capabilities == "" {
		capabilities = `{"tools":{}}`
	}
	const tools = `"tools":[{"name":"run","inputSchema":{"type":"object"}}]`
	const ran = `"content":[{"type":"text","text":"ran"}]`
	if h.way == "stateless" {
		const cached = `{"resultType":"complete","ttlMs":3600000,"cacheScope":"public",`
		return map[string]string{
			"server/discover": cached + `"supportedVersions":["2026-07-28"],"capabilities":` + capabilities + `}`,
			"tools/list":      cached + tools + `}`,
			"tools/call":      `{"resultType":"complete",` + ran + `}`,
		}[method]
	}
	return map[string]string{
		"initialize": `{"protocolVersion":"2025-11-25","capabilities":` + capabilities + `,"serverInfo":{"name":"handmade","version":"1"}}`,
		"ping":       `{}`,
		"tools/list": `{` + tools + `}`,
		"tools/call": `{` + ran + `}`,
	}[method]
}

func (h *handmade) servePipes(conn net.Conn) {
	send := func(message string) { _, _ = io.WriteString(conn, message+"\n") }
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		go h.receive(slices.Clone(lines.Bytes()), turn{send: send})
	}
}

func (h *handmade) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	message, _ := io.ReadAll(r.Body)
	send, isStream := h.streams.Load(r.URL.Query().Get("stream"))
	switch {
	case h.way == "sse" && r.Method == http.MethodGet:
		h.serveStream(w, r)
	case isStream:
		go h.receive(message, turn{send: send.(func(string))})
		w.WriteHeader(http.StatusAccepted)
	case h.way != "sse" && r.Method == http.MethodPost:
		h.servePost(w, message)
	default:
		w.WriteHeader(http.StatusMethodNotAllowed)
	}
}

func (h *handmade) servePost(w http.ResponseWriter, message []byte) {
	if h.way != "stateless" {
		w.Header().Set("Mcp-Session-Id", "handmade")
	}
	code := http.StatusOK
	sent := false
	send := func(message string) {
		asEvent := h.way == "events" && code == http.StatusOK
		if !sent {
			w.Header().Set("Content-Type", "application/json")
			if asEvent {
				w.Header().Set("Content-Type", "text/event-stream")
			}
			w.WriteHeader(code)
			sent = true
		}
		if asEvent {
			message = "data: " + message + "\n\n"
		}
		flush(w, message)
	}
	h.receive(message, turn{send: send, status: func(to int) { code = to }})
	if !sent {
		w.WriteHeader(http.StatusAccepted)
	}
}

func (h *handmade) serveStream(w http.ResponseWriter, r *http.Request) {
	messages := make(chan string)
	number := fmt.Sprint(h.lastStream.Add(1))
	h.streams.Store(number, func(message string) {
		select {
		case messages <- message:
		case <-r.Context().Done():
		}
	})
	w.Header().Set("Content-Type", "text/event-stream")
	flush(w, "event: endpoint\ndata: /messages?stream="+number+"\n\n")
	for {
		select {
		case message := <-messages:
			flush(w, "event: message\ndata: "+message+"\n\n")
		case <-r.Context().Done():
			return
		}
	}
}

func flush(w http.ResponseWriter, text string) {
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

// eachWay runs a subtest for each way, with a server's id that ends in name.
func eachWay(t *testing.T, stack *rig.Stack, ways []string, name string, test func(t *testing.T, s *rig.Stack, id string)) {
	for _, way := range ways {
		id := way + "-" + name
		t.Run(id, func(t *testing.T) { test(t, stack.For(t), id) })
	}
}
