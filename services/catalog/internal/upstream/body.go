package upstream

import (
	"bytes"
	"io"
	"sync"

	"github.com/toolcrib/toolcrib/internal/jsonv"
)

// resultBody fails once a message passes its exchange's limit.
type resultBody struct {
	x      *exchange
	events bool
	cancel func()

	mu   sync.Mutex
	body io.ReadCloser
	// size counts the bytes of the current message, and line of its last line.
	size, line int
	ended      bool
	nesting    jsonv.Nesting
	// start is the current message, until it is too long for errorData.
	start []byte
}

func (b *resultBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	n, err := b.body.Read(p)
	b.ended = err != nil
	for chunk := range bytes.Lines(p[:n]) {
		b.size += len(chunk)
		b.line += len(bytes.TrimRight(chunk, "\r\n"))
		if b.size > b.x.limit+envelope {
			return 0, b.x.tooLarge
		}
		if b.nesting.Scan(chunk) > parserDepth {
			return 0, errTooDeep
		}
		b.start = append(b.start, chunk[:min(len(chunk), maxErrorBody+1-len(b.start))]...)
		if b.events && bytes.HasSuffix(chunk, []byte("\n")) {
			if b.line == 0 {
				b.keepErrorData()
				b.relayLog()
				b.size, b.start, b.nesting = 0, b.start[:0], jsonv.Nesting{}
			}
			b.line = 0
		}
	}
	// The transport stops reading JSON at its last brace.
	if !b.events || b.ended {
		b.keepErrorData()
	}
	return n, err
}

func (b *resultBody) keepErrorData() {
	if _, data := errorData(b.start); data != nil {
		b.x.errorData.Store(data)
	}
}

// relayLog is here because only the stream that a log message came on says which
// call it belongs to.
func (b *resultBody) relayLog() {
	if b.x.log == nil {
		return
	}
	if params, ok := logParams(b.start); ok {
		b.x.log(params)
	}
}

// Close does not wait: the transport may still be blocked in Read.
func (b *resultBody) Close() error {
	if !b.events {
		defer b.cancel()
		return b.body.Close()
	}
	go func() {
		defer b.cancel()
		b.mu.Lock()
		defer b.mu.Unlock()
		if !b.ended {
			_, _ = io.CopyN(io.Discard, b.body, maxErrorBody)
		}
		_ = b.body.Close()
	}()
	return nil
}
