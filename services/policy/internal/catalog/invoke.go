package catalog

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/toolcrib/toolcrib/internal/apierr"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
)

// Invoke calls a tool. Its error is always an *apierr.Error. notify, if set, gets
// what the server says along the way.
func (c *Client) Invoke(ctx context.Context, req *catalogv1.InvokeToolRequest, notify func(*catalogv1.StreamToolResponse)) (string, error) {
	session := sha256.Sum256([]byte(req.GetBotUid() + req.GetUserId()))
	ctx = metadata.AppendToOutgoingContext(ctx, sessionHeader, hex.EncodeToString(session[:8]))
	var to peer.Peer
	result, err := c.invoke(ctx, req, notify, grpc.Peer(&to))
	if err == nil {
		return result, nil
	}
	if err = changeError(err, &to); errors.Is(err, ErrMaybeDone) {
		what := "contact with the catalog was lost"
		if ctx.Err() != nil {
			what = "the caller gave up"
		}
		return "", apierr.CallOutcomeUnknown.Errorf("the tool may have run, so check before calling it again: %s in mid-call", what).Because(err)
	}
	return "", err
}

func (c *Client) invoke(ctx context.Context, req *catalogv1.InvokeToolRequest, notify func(*catalogv1.StreamToolResponse), option grpc.CallOption) (string, error) {
	if notify == nil {
		resp, err := c.peer.InvokeTool(ctx, req, option)
		return resp.GetResultJson(), err
	}
	stream, err := c.peer.StreamTool(ctx, &catalogv1.StreamToolRequest{Call: req}, option)
	if err != nil {
		return "", err
	}
	// It reads to the end even after the result, which is when gRPC fills the option in.
	for result := ""; ; {
		msg, err := stream.Recv()
		switch {
		case err != nil && result != "":
			return result, nil
		case err != nil:
			return "", err
		case msg.GetResult() != nil:
			result = msg.GetResult().GetResultJson()
		default:
			notify(msg)
		}
	}
}
