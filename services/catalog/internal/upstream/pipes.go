package upstream

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"sync"
)

const (
	stderrTail = 4 << 10
	maxQueued  = 256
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
			case <-q.closed:
				return
			}
		}
	}()
	return q
}

func (q *stdinQueue) Write(message []byte) (int, error) {
	select {
	case q.messages <- bytes.Clone(message):
		return len(message), nil
	default:
		return 0, errStdinFull
	}
}

func (q *stdinQueue) Close() error {
	q.close()
	return nil
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	if over := len(t.text) - stderrTail; over > 0 {
		t.text, t.cut = slices.Delete(t.text, 0, over), true
	}
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.cut {
		return string(t.text)
	}
	// The cut may have gone through a secret, which would then not be known.
	_, rest, _ := strings.Cut(string(t.text), "\n")
	return rest
}
