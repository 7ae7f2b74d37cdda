package mcp

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/internal/jsonv"
)

// readAll returns each event that is within the limit, as "name|data".
func readAll(events *Events) []string {
	var all []string
	for event, err := events.Next(); !errors.Is(err, io.EOF); event, err = events.Next() {
		if err == nil {
			all = append(all, event.Name+"|"+string(event.Data))
		}
	}
	return all
}

var streams = []struct {
	stream string
	want   []string
	lastID string
}{
	{"\ufeffdata:a\r\rdata:  b\r\n\r\n", []string{"|a", "| b"}, ""},
	{": comment\nevent: endpoint\ndata: /a\n\nevent: message\ndata: 1\ndata\ndata: 2\n\n", []string{"endpoint|/a", "|1\n\n2"}, ""},
	{"id: 1\ndata:\n\ndata: a\n\n", []string{"|a"}, "1"},
	{"id: 1\n\nid: 2\x00\n\nid: 3\ndata: {\"cut", nil, "1"},
	{"id: 1\ndata: {}", []string{"|{}"}, ""},
	{"data: " + strings.Repeat("x", 40) + "\ndata: rest\n\ndata: a\n\n", []string{"|a"}, ""},
	{strings.Repeat("data: xxxx\n", 10) + "\ndata: a\n\n", []string{"|a"}, ""},
}

func TestEvents(t *testing.T) {
	t.Parallel()
	for _, c := range streams {
		events := NewEvents(strings.NewReader(c.stream), limitOf(32))
		assert.Equal(t, c.want, readAll(events), "%q", c.stream)
		assert.Equal(t, c.lastID, events.LastID, "%q", c.stream)
	}
}

func TestAResumedStreamForgetsTheEventThatWasCut(t *testing.T) {
	t.Parallel()
	events := NewEvents(strings.NewReader("retry: 500\nid: 1\n\nid: 2\ndata: {"), limitOf(32))
	assert.Empty(t, readAll(events))
	events.Resume(strings.NewReader("data: a\n\n"))
	assert.Equal(t, []string{"|a"}, readAll(events))
	assert.Equal(t, "1", events.LastID)
	assert.Equal(t, 500*time.Millisecond, events.Retry)
}

// FuzzEvents checks that it does not matter how a stream arrives, that the limit
// holds, and that any JSON survives being framed.
func FuzzEvents(f *testing.F) {
	for _, c := range streams {
		f.Add([]byte(c.stream), uint8(32))
	}
	f.Add([]byte("{\r\n\"a\":\n\n1}"), uint8(0))
	f.Fuzz(func(t *testing.T, stream []byte, limit uint8) {
		whole := NewEvents(bytes.NewReader(stream), limitOf(int(limit)))
		trickle := NewEvents(iotest.OneByteReader(bytes.NewReader(stream)), limitOf(int(limit)))
		all := readAll(whole)
		require.Equal(t, all, readAll(trickle))
		require.Equal(t, whole.LastID, trickle.LastID)
		require.False(t, strings.ContainsFunc(whole.LastID, isControl))
		for _, event := range all {
			require.LessOrEqual(t, len(event), 2*int(limit)+1)
		}

		if jsonv.Valid(stream) {
			framed := AppendEvent(nil, "9", stream)
			want := strings.NewReplacer("\r", " ", "\n", " ").Replace(string(stream))
			require.Equal(t, []string{"|" + want}, readAll(NewEvents(bytes.NewReader(framed), limitOf(len(framed)))))
		}
	})
}
