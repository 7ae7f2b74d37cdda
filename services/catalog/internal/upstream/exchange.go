package upstream

import (
	"context"
	"encoding/json"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
)

// params holds the parameters of every request that we send.
type params struct {
	Meta            *meta           `json:"_meta,omitempty"`
	ProtocolVersion string          `json:"protocolVersion,omitempty"`
	Capabilities    *struct{}       `json:"capabilities,omitempty"`
	ClientInfo      *clientInfo     `json:"clientInfo,omitempty"`
	Notifications   *subscription   `json:"notifications,omitempty"`
	Cursor          json.RawMessage `json:"cursor,omitempty"`
	Name            string          `json:"name,omitempty"`
	Arguments       json.RawMessage `json:"arguments,omitempty"`
}

type meta struct {
	Traceparent   string      `json:"traceparent,omitempty"`
	ProgressToken int64       `json:"progressToken,omitempty"`
	Revision      string      `json:"io.modelcontextprotocol/protocolVersion,omitempty"`
	ClientInfo    *clientInfo `json:"io.modelcontextprotocol/clientInfo,omitempty"`
	Capabilities  *struct{}   `json:"io.modelcontextprotocol/clientCapabilities,omitempty"`
}

// exchange is one request and what is known of its fate.
type exchange struct {
	method mcp.MCPMethod
	params params
	header http.Header
	// stateless sends it in the form of the stateless revision.
	stateless bool
	// limit bounds the response, which past it fails with tooLarge.
	limit    int
	tooLarge *Failure
	progress func(Progress)
	// traceparent is set only with progress.
	traceparent string
	log         func(params []byte)

	ctx    context.Context
	cancel context.CancelCauseFunc
	// claimed is set once an HTTP request has been taken for this exchange's.
	claimed, sent, answered atomic.Bool
	errorData               atomic.Pointer[json.RawMessage]
}

type exchangeKey struct{}

var errOversize = fail(failTooLarge, "a message from the server is larger than 1MiB")

// parserDepth is about where encoding/json gives up. The transports would drop
// such a message, and leave its request waiting.
const parserDepth = 9000

var errTooDeep = fail(failTooLarge, "its answer nests far deeper than --max-json-depth")

// undated hides a context's deadline, and still ends with it. Given one, the
// legacy transport races it with a timer of its own, and can then return neither
// a response nor an error.
type undated struct{ context.Context }

func (undated) Deadline() (time.Time, bool) { return time.Time{}, false }
