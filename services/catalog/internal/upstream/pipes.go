package upstream

import (
	"bytes"
	"io"
	"sync"
	"sync/atomic"

	"github.com/toolcrib/toolcrib/internal/jsonv"
)

const (
	// A burst of calls to a healthy process has to fit in its queue.
	maxQueued      = 4096
	maxQueuedBytes = 256 << 20
)

var errStdinFull = fail(failProcess, "the process is not reading its input")

// onEOF is an empty reader that says when it is reached.
type onEOF func()

func (f onEOF) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

// stdinQueue never blocks its writer, so that a process that has stopped
// reading cannot hold a request past its deadline.
type stdinQueue struct {
	messages chan []byte
	bytes    atomic.Int64
	closed   chan struct{}
	close    func()
}

func newStdinQueue(pipe io.WriteCloser) *stdinQueue {
	q := &stdinQueue{messages: make(chan []byte, maxQueued), closed: make(chan struct{})}
	q.close = sync.OnceFunc(func() { close(q.closed) })
	go func() {
		defer pipe.Close()
		for {
			select {
			case message := <-q.messages:
				// A broken pipe shows as the process's exit.
				_, _ = pipe.Write(message)
				q.bytes.Add(-int64(len(message)))
			case <-q.closed:
				return
			}
		}
	}()
	return q
}

func (q *stdinQueue) Write(message []byte) (int, error) {
	if q.bytes.Load() > maxQueuedBytes {
		return 0, errStdinFull
	}
	select {
	case q.messages <- bytes.Clone(message):
		q.bytes.Add(int64(len(message)))
		return len(message), nil
	default:
		return 0, errStdinFull
	}
}

func (q *stdinQueue) Close() error {
	q.close()
	return nil
}

// skipNoise drops a line that is not a message. The transport would take a JSON
// log line that has an "id" for the response to that request.
func skipNoise(line []byte) ([]byte, error) {
	line = bytes.TrimPrefix(line, []byte("\ufeff"))
	if bytes.HasPrefix(line, []byte(`{"jsonrpc"`)) {
		return line, nil
	}
	var message struct {
		Version string `json:"jsonrpc"`
	}
	if jsonv.Unmarshal(line, &message) != nil || message.Version == "" {
		return nil, nil //nolint:nilerr // Noise is no reason to end the session.
	}
	return line, nil
}
