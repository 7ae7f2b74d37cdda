package mcptest

import "sync"

// outbox queues messages for the one goroutine that may write a stream. It has
// no bound, so that a client that stops reading cannot stall a test.
type outbox struct {
	ready chan struct{} // signalled when take may have something

	mu       sync.Mutex
	messages []string
}

func newOutbox() *outbox { return &outbox{ready: make(chan struct{}, 1)} }

func (o *outbox) push(message string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.messages = append(o.messages, message)
	select {
	case o.ready <- struct{}{}:
	default:
	}
}

func (o *outbox) take() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	messages := o.messages
	o.messages = nil
	return messages
}
