package upstream

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
)

// refusal reads an error response only to learn what kind it is.
func refusal(resp *http.Response) *Failure {
	defer resp.Body.Close()
	f := statusFailure(resp.StatusCode)
	f.Challenge = resp.Header.Values("WWW-Authenticate")
	if !slices.Contains([]int{400, 403, 404, 422, 500}, resp.StatusCode) || resp.Request.Method != http.MethodPost {
		return f
	}
	timer := time.AfterFunc(drainTimeout, func() { _ = resp.Body.Close() })
	defer timer.Stop()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBody))

	var response transport.JSONRPCResponse
	if json.Unmarshal(body, &response) != nil {
		response = transport.JSONRPCResponse{}
	}
	_, f.rpcData = errorData(body)
	// Our ids are numbers. An error that has one may come from a tool that ran.
	_, numbered := response.ID.Value().(int64)
	f.answersRequest = response.Error != nil && numbered
	if f.answersRequest || f.mayBeLostSession() {
		f.rpc = response.Error
	}
	return f
}

// mayBeLostSession reports whether the status is one that servers give to a session
// they do not know. Tools give the same to errors of their own.
func (f *Failure) mayBeLostSession() bool {
	return f.status == http.StatusBadRequest || f.status == http.StatusNotFound
}

// refusesCredential reports whether the server's authorization turned the request away.
func (f *Failure) refusesCredential() bool {
	fromTool := f.answersRequest && len(f.Challenge) == 0
	return f.status == http.StatusUnauthorized || (f.status == http.StatusForbidden && !fromTool)
}

// refusesForm reports whether the server turned down the revision of a request, or
// its headers. Under older revisions these codes are free for a tool to use, but
// not with HTTP 400.
func (f *Failure) refusesForm(stateless bool) bool {
	if f.rpc == nil || (!stateless && f.status != http.StatusBadRequest) {
		return false
	}
	return f.rpc.Code == codeUnsupportedRevision || f.rpc.Code == codeHeaderMismatch
}

// judge works out a failed request's delivery, and whether its session is still of use.
func (s *session) judge(ctx context.Context, x *exchange, f *Failure) {
	switch {
	case !x.sent.Load():
		f.Delivery = NotSent
	case f.refusesCredential():
		f.Delivery = NotSent
		f.rpc = nil
	case f.refusesForm(x.stateless):
		f.Delivery = NotSent
		f.sessionGone = !x.stateless || f.rpc.Code == codeUnsupportedRevision
	case f.mayBeLostSession() && s.forgotten(ctx, x, f):
		f.sessionGone = true
		// A server that issued no session has been replaced by one of another age,
		// which says nothing of this request.
		if !s.anonymous() {
			f.Delivery = NotSent
		}
	case f.answersRequest:
		f.Delivery = Answered
	}
}

// forgotten reports whether a ping on the session is refused as a request was.
func (s *session) forgotten(ctx context.Context, x *exchange, refused *Failure) bool {
	if x.method != mcp.MethodToolsCall && x.method != mcp.MethodToolsList {
		return false
	}
	ping := &exchange{method: mcp.MethodPing}
	if x.stateless {
		ping = &exchange{method: mcp.MethodServerDiscover, stateless: true}
	}
	ctx, cancel := context.WithTimeout(ctx, notifyTimeout)
	defer cancel()
	_, f := s.request(ctx, ping)
	if f == nil || f.status != refused.status {
		return false
	}
	// A server that lacks ping refuses it on any session.
	return x.stateless || f.rpc == nil || f.rpc.Code != mcp.METHOD_NOT_FOUND
}
