package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"

	"github.com/toolcrib/toolcrib/internal/jsonv"
	"github.com/toolcrib/toolcrib/internal/mcp"
)

// maxBatch bounds the work that one HTTP request can ask for.
const maxBatch = 64

// exchange is one POST, and its reply.
type exchange struct {
	*Endpoint
	header http.Header
	reply  *reply
	// authorized ends with the bot's token, but not when the client hangs up.
	authorized context.Context
}

func (e *Endpoint) servePost(authorized context.Context, w http.ResponseWriter, r *http.Request) {
	body, status, failure := e.readBody(w, r)
	if failure != nil {
		if err := e.Tokens.Confirm(r.Context()); err != nil {
			refuse(w, r, err)
			return
		}
		writeJSON(w, status, mcp.Message{Error: failure}.Encode())
		return
	}
	x := &exchange{
		Endpoint:   e,
		header:     r.Header,
		reply:      newReply(w, r.Header),
		authorized: authorized,
	}
	defer x.reply.finish()
	switch {
	case !mcp.IsBatch(body):
		x.serveOne(r, body)
	case x.confirmToken(r):
		x.serveBatch(r.Context(), body)
	}
}

// readBody returns a request's body, or why it is refused and with what status.
func (e *Endpoint) readBody(w http.ResponseWriter, r *http.Request) ([]byte, int, *mcp.Error) {
	if !sendsJSON(r.Header) {
		return nil, http.StatusUnsupportedMediaType, errorf(mcp.CodeInvalidRequest, "the Content-Type must be %s", mcp.MediaJSON)
	}
	body, err := receive(w, http.MaxBytesReader(w, r.Body, int64(e.MaxRequestBytes)))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, http.StatusRequestEntityTooLarge, errorf(mcp.CodeInvalidRequest, "the request is past the limit of %d bytes", e.MaxRequestBytes)
	}
	if err != nil {
		return nil, http.StatusBadRequest, errorf(mcp.CodeParseError, "the request's body was cut short")
	}
	return body, http.StatusOK, nil
}

func (x *exchange) serveOne(r *http.Request, body []byte) {
	req, failure := readRequest(x.header, body)
	needsVerdict := req.method == mcp.MethodCallTool || req.method == mcp.MethodListTools
	decides := failure == nil && req.id != nil && needsVerdict && x.canAnswer(req)
	if !decides && !x.confirmToken(r) {
		return
	}
	var result jsonv.Value
	switch {
	case failure != nil:
	case req.id == nil:
		return
	case !x.canAnswer(req):
		x.reply.respond(http.StatusNotAcceptable, mcp.Message{ID: req.id, Error: errNotAcceptable})
		return
	default:
		result, failure = x.handle(r.Context(), req)
	}
	// The token may be why it failed, or may not have been looked at yet.
	if decides && failure != nil && !x.confirmToken(r) {
		return
	}
	status := http.StatusOK
	if failure != nil {
		status = statusOf(failure, req.revision)
	}
	x.reply.respond(status, mcp.Message{ID: req.id, Result: result, Error: failure})
}

var errNotAcceptable = errorf(mcp.CodeInvalidRequest, "the Accept header must allow %s, or %s for a request that is no subscription",
	mcp.MediaEvents, mcp.MediaJSON)

// canAnswer reports whether the client accepts a type that the answer can take.
func (x *exchange) canAnswer(req request) bool {
	if x.reply.takesJSON && req.method != mcp.MethodListen {
		return true
	}
	return accepts(x.header, mcp.MediaEvents) != unaccepted
}

// serveBatch serves a batch's requests one after another.
func (x *exchange) serveBatch(ctx context.Context, body []byte) {
	messages, failure := x.splitBatch(body)
	if failure != nil {
		x.reply.respond(http.StatusBadRequest, mcp.Message{Error: failure})
		return
	}
	if !x.canAnswer(request{}) {
		x.reply.respond(http.StatusNotAcceptable, mcp.Message{Error: errNotAcceptable})
		return
	}
	for _, message := range messages {
		req, failure := readRequest(x.header, message)
		var result jsonv.Value
		switch {
		case failure != nil:
		case req.id == nil:
			continue
		case req.method == mcp.MethodInitialize && len(messages) > 1:
			failure = errorf(mcp.CodeInvalidRequest, "initialize must be sent alone")
		default:
			result, failure = x.handle(ctx, req)
		}
		x.reply.respondInBatch(mcp.Message{ID: req.id, Result: result, Error: failure})
	}
}

func (x *exchange) splitBatch(body []byte) ([]jsonv.Value, *mcp.Error) {
	revision, failure := headerRevision(x.header)
	if failure != nil {
		return nil, failure
	}
	if revision > mcp.Revision20250326 {
		return nil, errorf(mcp.CodeInvalidRequest, "MCP has no batches after %s; send each message alone", mcp.Revision20250326)
	}
	var messages []jsonv.Value
	for message := range mcp.Split(body) {
		if len(messages) == maxBatch {
			return nil, errorf(mcp.CodeInvalidRequest, "a batch may have at most %d messages", maxBatch)
		}
		messages = append(messages, message)
	}
	if len(messages) == 0 {
		return nil, errorf(mcp.CodeInvalidRequest, "the batch is empty")
	}
	return messages, nil
}

// handle returns a request's result, or else its error.
func (x *exchange) handle(ctx context.Context, req request) (result jsonv.Value, failure *mcp.Error) {
	defer func() {
		if p := recover(); p != nil {
			slog.ErrorContext(ctx, "mcp", "error", fmt.Sprintf("panic: %v\n%s", p, debug.Stack()))
			failure = errorf(mcp.CodeInternalError, "internal error; the service's log has the cause")
		}
	}()
	stateless := req.revision.Stateless()
	switch {
	case req.method == mcp.MethodCallTool:
		return x.callTool(ctx, req)
	case req.method == mcp.MethodListTools:
		return x.listTools(ctx, req)
	case req.method == mcp.MethodDiscover && stateless:
		return x.discover(ctx, req), nil
	case req.method == mcp.MethodListen && stateless:
		return x.listen(ctx, req)
	case req.method == mcp.MethodInitialize && !stateless:
		return x.initialize(ctx, req), nil
	case req.method == mcp.MethodPing && !stateless:
		return jsonv.Value("{}"), nil
	case req.method == mcp.MethodSetLogLevel && !stateless:
		// There is no session to keep the level in.
		return jsonv.Value("{}"), nil
	default:
		return nil, errorf(mcp.CodeMethodNotFound, "toolcrib offers tools only, and has no method %.64q in %s", req.method, req.revision)
	}
}
