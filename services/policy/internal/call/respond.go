package call

import (
	"fmt"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/internal/result"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
)

// defaultRoom is what a client with gRPC's default limit can receive.
const defaultRoom = 4<<20 - 1<<10

// respond returns a whole result, unless the caller has asked for less.
func respond(callID string, answer *catalogv1.InvokeToolResponse, maxBytes int) (*policyv1.CallToolResponse, error) {
	size := len(answer.GetResultJson())
	summary := result.Parse(answer.GetResultJson())
	if maxBytes == 0 && size+len(summary.Text) > defaultRoom {
		return nil, apierr.ResultTooLarge.Errorf("the tool ran, but its result of %d bytes, with its text, does not fit a response of 4 MiB; "+
			"ask the tool for less, or set max_result_bytes", size)
	}
	resp := &policyv1.CallToolResponse{
		CallId:        callID,
		ResultJson:    answer.GetResultJson(),
		Text:          summary.Text,
		IsError:       summary.IsError,
		SecretsMasked: answer.GetSecretsMasked(),
		NewSession:    answer.GetNewSession(),
	}
	if maxBytes > 0 && size > maxBytes {
		// A model is shown the text alone, so that is where it must be told.
		notice := fmt.Sprintf("\n[truncated: the result has %d bytes]", size)
		resp.Truncated = true
		resp.ResultJson = ""
		resp.Text = clean.Cut(summary.Text, max(0, maxBytes-len(notice))) + notice
	}
	return resp, nil
}
