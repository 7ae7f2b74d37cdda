package call

import (
	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/internal/result"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
)

// defaultRoom is what a client with gRPC's default limit can receive.
const defaultRoom = 4<<20 - 1<<10

func respond(callID, resultJSON string, maxBytes int) *policyv1.CallToolResponse {
	summary := result.Parse(resultJSON)
	resp := &policyv1.CallToolResponse{CallId: callID, ResultJson: resultJSON, Text: summary.Text, IsError: summary.IsError}
	size := len(resultJSON)
	if maxBytes == 0 {
		size, maxBytes = size+len(summary.Text), defaultRoom
	}
	if size > maxBytes {
		resp.Truncated, resp.ResultJson, resp.Text = true, "", clean.Cut(summary.Text, maxBytes)
	}
	return resp
}
