package client

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"math"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
)

// Call is one call of a tool. Only Tool is required.
type Call struct {
	// Tool is a ref or an alias.
	Tool string
	// Arguments is a JSON object, as a model wrote it.
	Arguments string
	// Meta is MCP's _meta, a JSON object. The server gets its trace context, and
	// the keys that an admin has listed in the server's forward_meta.
	Meta string
	// RequestID makes a repeat of this call fail with [ErrDuplicateCall] if it
	// may have run. The default is random; a model's tool-use id is a good one.
	RequestID string
	// ExpectedDigest refuses the call if the tool's definition has another.
	ExpectedDigest string
	// MaxResultBytes truncates a longer result. By default results come whole.
	MaxResultBytes int32
	// Progress is called with the server's reports, on the caller's goroutine.
	Progress func(*catalogv1.Progress)
}

// Call calls a tool, at most once. A tool's own error is a result with IsError.
// Cancelling ctx cancels the call at the server.
func (c *Client) Call(ctx context.Context, call Call) (*policyv1.CallToolResponse, error) {
	if call.RequestID == "" {
		call.RequestID = rand.Text()
	}
	if call.MaxResultBytes == 0 {
		call.MaxResultBytes = math.MaxInt32
	}
	resp, err := retry(ctx, c, func() (*policyv1.CallToolResponse, error) {
		// gRPC fills this in only once the request is on a connection.
		var to peer.Peer
		resp, err := c.send(ctx, call, grpc.Peer(&to))
		return resp, explain(err, to.Addr != nil)
	})
	if e, ok := errors.AsType[*Error](err); ok {
		e.RequestID = call.RequestID
	}
	return resp, err
}

func (c *Client) send(ctx context.Context, call Call, option grpc.CallOption) (*policyv1.CallToolResponse, error) {
	if call.Progress == nil {
		return c.runtime.CallTool(ctx, &policyv1.CallToolRequest{
			BotId:          c.botID,
			UserId:         c.userID,
			Tool:           call.Tool,
			ArgumentsJson:  call.Arguments,
			MetaJson:       call.Meta,
			RequestId:      call.RequestID,
			ExpectedDigest: call.ExpectedDigest,
			MaxResultBytes: call.MaxResultBytes,
		}, option)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.runtime.StreamCall(ctx, &policyv1.StreamCallRequest{
		BotId:          c.botID,
		UserId:         c.userID,
		Tool:           call.Tool,
		ArgumentsJson:  call.Arguments,
		MetaJson:       call.Meta,
		RequestId:      call.RequestID,
		ExpectedDigest: call.ExpectedDigest,
		MaxResultBytes: call.MaxResultBytes,
	}, option)
	var result *policyv1.CallToolResponse
	for err == nil {
		var msg *policyv1.StreamCallResponse
		if msg, err = stream.Recv(); msg.GetProgress() != nil {
			call.Progress(msg.GetProgress())
		} else if msg.GetResult() != nil {
			result = msg.GetResult()
		}
	}
	if result != nil {
		return result, nil
	} else if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return nil, err
}
