package api

import (
	"context"
	"sync"

	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
)

func (s *peerService) InvokeTool(ctx context.Context, req *catalogv1.InvokeToolRequest) (*catalogv1.InvokeToolResponse, error) {
	return s.Invoker.Invoke(ctx, req, nil)
}

func (s *peerService) StreamTool(req *catalogv1.StreamToolRequest, stream catalogv1.PeerService_StreamToolServer) error {
	notices := &relay{stream: stream}
	result, err := s.Invoker.Invoke(stream.Context(), req.GetCall(), notices.add)
	notices.finish()
	if err != nil {
		return err
	}
	return stream.Send(&catalogv1.StreamToolResponse{Event: &catalogv1.StreamToolResponse_Result{Result: result}})
}

// noticeBacklog is how many notices wait for a slow reader before more are dropped.
const noticeBacklog = 256

// relay sends on what a server says during a call. Most calls have no notices, so its
// queue and its goroutine are made for the first one.
type relay struct {
	stream  catalogv1.PeerService_StreamToolServer
	sending sync.WaitGroup

	mu       sync.Mutex
	queue    chan *catalogv1.StreamToolResponse
	finished bool
}

// add queues a notice, and never blocks.
func (r *relay) add(notice *catalogv1.StreamToolResponse) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.finished {
		return
	}
	if r.queue == nil {
		r.queue = make(chan *catalogv1.StreamToolResponse, noticeBacklog)
		r.sending.Go(r.send)
	}
	select {
	case r.queue <- notice:
	default:
	}
}

func (r *relay) send() {
	for notice := range r.queue {
		_ = r.stream.Send(notice) // A broken stream cancels the call.
	}
}

// finish returns once the queued notices have been sent. Later ones are dropped.
func (r *relay) finish() {
	r.mu.Lock()
	r.finished = true
	if r.queue != nil {
		close(r.queue)
	}
	r.mu.Unlock()
	r.sending.Wait()
}
