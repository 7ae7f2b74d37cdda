package mcpserver

import (
	"io"
	"net/http"
	"slices"
	"time"
)

const (
	// stallTimeout is how long a client gets to send a body, or to take a piece of an
	// answer. One that has stalled would otherwise hold either in memory for ever.
	stallTimeout = time.Minute
	pieceBytes   = 64 << 10
)

// receive reads a request's body. A deadline fails to be set only on a connection
// that has closed, which the read then shows.
func receive(w http.ResponseWriter, body io.Reader) ([]byte, error) {
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(stallTimeout))
	data, err := io.ReadAll(body)
	if err == nil {
		_ = control.SetReadDeadline(time.Time{})
	}
	return data, err
}

// send writes and flushes. It ignores errors, since they end the request's context.
func send(w http.ResponseWriter, data []byte) {
	control := http.NewResponseController(w)
	for piece := range slices.Chunk(data, pieceBytes) {
		_ = control.SetWriteDeadline(time.Now().Add(stallTimeout))
		_, _ = w.Write(piece)
	}
	_ = control.Flush()
	// Under HTTP/2, a deadline would also end a stream that is merely quiet.
	_ = control.SetWriteDeadline(time.Time{})
}
