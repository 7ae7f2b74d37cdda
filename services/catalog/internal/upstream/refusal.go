package upstream

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
)

var mentionsSession = regexp.MustCompile(`(?i)session|not initiali[sz]ed`)

// refusal reads an error response only to learn what kind it is.
func refusal(resp *http.Response) *Failure {
	defer resp.Body.Close()
	f := statusFailure(resp.StatusCode)
	f.Challenge = resp.Header.Values("WWW-Authenticate")
	if !slices.Contains([]int{400, 404, 422, 500}, resp.StatusCode) || resp.Request.Method != http.MethodPost {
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
	aboutRequest := response.Error != nil && numbered
	switch {
	case resp.StatusCode != http.StatusBadRequest && resp.StatusCode != http.StatusNotFound:
		if aboutRequest {
			f.rpc = response.Error
		}
		return f
	case response.Error != nil && wantsOtherRevision(resp.Request, response.Error):
		f.sessionGone = true
	case resp.StatusCode == http.StatusNotFound || mentionsSession.Match(body):
		f.sessionGone, f.sessionInDoubt = !aboutRequest, aboutRequest
	}
	f.rpc = response.Error
	return f
}

// wantsOtherRevision recognises a server that has been replaced by one of
// another age. A stateless one finds fault with the form of an older request.
func wantsOtherRevision(req *http.Request, e *mcp.JSONRPCErrorDetails) bool {
	older := req.Header.Get(transport.HeaderKeyProtocolVersion) != statelessRevision
	badForm := (e.Code == mcp.INVALID_PARAMS || e.Code == mcp.INVALID_REQUEST) && mentionsMeta.MatchString(e.Message)
	return e.Code == codeUnsupportedRevision || older && (e.Code == codeHeaderMismatch || badForm)
}

var mentionsMeta = regexp.MustCompile(`\b_meta\b`)

// refusesEverything tells a forgotten session from a tool's own error, by whether
// a ping is refused in the same way.
func (s *session) refusesEverything(ctx context.Context, refused *Failure) bool {
	ctx, cancel := context.WithTimeout(ctx, notifyTimeout)
	defer cancel()
	_, f := s.request(ctx, &exchange{method: mcp.MethodPing})
	return f != nil && f.status == refused.status && f.rpc != nil && f.rpc.Code == refused.rpc.Code
}
