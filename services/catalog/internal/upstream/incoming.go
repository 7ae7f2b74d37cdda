package upstream

import (
	"context"
	"encoding/json"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolcrib/toolcrib/internal/jsonv"
)

// Progress is a server's report on a call under way.
type Progress struct {
	Progress float64 `json:"progress"`
	Total    float64 `json:"total"`
	Message  string  `json:"message"`
}

// attach makes t the session's transport and handles what the server starts.
func (s *session) attach(t transport.Interface) {
	s.transport = t
	t.SetNotificationHandler(s.onNotification)
	if both, ok := t.(transport.BidirectionalInterface); ok {
		both.SetRequestHandler(func(_ context.Context, req transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
			return answer(req), nil
		})
	}
}

// answer refuses all but pings: we advertise no capabilities.
func answer(req transport.JSONRPCRequest) *transport.JSONRPCResponse {
	if req.Method == string(mcp.MethodPing) {
		return transport.NewJSONRPCResultResponse(req.ID, json.RawMessage("{}"))
	}
	return transport.NewJSONRPCErrorResponse(req.ID, mcp.METHOD_NOT_FOUND, "toolcrib does not offer this method", nil)
}

func (s *session) onNotification(n mcp.JSONRPCNotification) {
	switch n.Method {
	case "notifications/tools/list_changed":
		if s.used.Load() {
			s.marking.Lock()
			defer s.marking.Unlock()
			s.listChanged()
		}
	case "notifications/subscriptions/acknowledged":
		select {
		case s.subscribed <- struct{}{}:
		default:
		}
	case "notifications/progress":
		var report struct {
			Progress
			Token json.Number `json:"progressToken"`
		}
		// The transport has already decoded these into a map.
		data, err := json.Marshal(n.Params)
		if err != nil || json.Unmarshal(data, &report) != nil {
			return
		}
		id, _ := report.Token.Int64()
		if x := s.exchange(id); x != nil && x.progress != nil {
			x.progress(report.Progress)
		}
	}
}

// serverRequest returns the request in a message, if it is one.
func serverRequest(message []byte) (transport.JSONRPCRequest, bool) {
	var req transport.JSONRPCRequest
	ok := len(message) < smallMessage && jsonv.Value(message).Kind() == '{' && json.Unmarshal(message, &req) == nil
	return req, ok && req.Method != "" && !req.ID.IsNil()
}
