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
func (c *Client) Invoke(ctx context.Context, req *catalogv1.InvokeToolRequest, notify func(*catalogv1.StreamToolResponse)) (*catalogv1.InvokeToolResponse, error) {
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
		return nil, apierr.CallOutcomeUnknown.Errorf("the tool may have run, so check before calling it again: %s in mid-call", what).Because(err)
	}
	return nil, err
}

func (c *Client) invoke(
	ctx context.Context, req *catalogv1.InvokeToolRequest, notify func(*catalogv1.StreamToolResponse), option grpc.CallOption,
) (*catalogv1.InvokeToolResponse, error) {
	if notify == nil {
		return c.peer.InvokeTool(ctx, req, option)
	}
	stream, err := c.peer.StreamTool(ctx, &catalogv1.StreamToolRequest{Call: req}, option)
	if err != nil {
		return nil, err
	}
	// It reads to the end even after the result, which is when gRPC fills the option in.
	var result *catalogv1.InvokeToolResponse
	for {
		msg, err := stream.Recv()
		switch {
		case err != nil && result != nil:
			return result, nil
		case err != nil:
			return nil, err
		case msg.GetResult() != nil:
			result = msg.GetResult()
		default:
			notify(msg)
		}
	}
}
