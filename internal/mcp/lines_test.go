package mcp

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const response = `{"jsonrpc":"2.0","id":7,"result":{"content":[]}}`

func limitOf(n int) func() int { return func() int { return n } }

// FuzzLines compares Lines with splitting the whole stream at once.
func FuzzLines(f *testing.F) {
	f.Add([]byte("a\r\nbb\rccc\n\n\r\r\ndddddddd\r\ne"), uint8(3))
	f.Fuzz(func(t *testing.T, stream []byte, limit uint8) {
		all := regexp.MustCompile(`\r\n|\r|\n`).Split(string(stream), -1)
		if len(all) > 0 && all[len(all)-1] == "" {
			all = all[:len(all)-1]
		}
		var want []string
		for _, line := range all {
			if len(line) <= int(limit) {
				want = append(want, line)
			}
		}

		for _, in := range []io.Reader{bytes.NewReader(stream), iotest.OneByteReader(bytes.NewReader(stream))} {
			var got []string
			lines := NewLines(in, limitOf(int(limit)))
			for line, err := lines.Next(); !errors.Is(err, io.EOF); line, err = lines.Next() {
				if err == nil {
					got = append(got, string(line))
				}
			}
			require.Equal(t, want, got)
		}
	})
}

func TestALineThatIsTooLongStillShowsItsID(t *testing.T) {
	t.Parallel()
	filler := `{"x":"` + strings.Repeat("x", 20_000) + `"}`
	for _, line := range []string{
		`{"jsonrpc":"2.0","id":7,"result":` + filler + `}`,
		`{"result":` + filler + `,"id":"7","jsonrpc":"2.0"}`,
	} {
		lines := NewLines(strings.NewReader(line+"\nnext\n"), limitOf(1000))
		var ids []int64
		text, err := lines.Next()
		for ; err != nil; text, err = lines.Next() {
			dropped, ok := errors.AsType[*TooLargeError](err)
			require.True(t, ok, err)
			guess, _ := GuessResponse(dropped.Start, dropped.End)
			if id, ok := Integer(guess); ok {
				ids = append(ids, id)
			}
		}
		assert.Equal(t, []int64{7}, ids)
		assert.Equal(t, "next", string(text))
	}
}

func TestLogsAreNotMessages(t *testing.T) {
	t.Parallel()
	for _, line := range []string{
		`{"level":"info","id":7,"result":{}}`,
		`{"id":7,"error":"retrying"}`,
		`{"sent":` + response + `}`,
		`received {"jsonrpc":"2.0","id":7,"method":"tools/call"}`,
		`sent ` + response + ` in 3ms`,
	} {
		_, found := FindMessage([]byte(line))
		assert.False(t, found, line)
	}
}

// FuzzFindMessage puts any noise before a response, with no newline between them.
func FuzzFindMessage(f *testing.F) {
	for _, noise := range []string{"", "loading...", `{"id":1,"msg":"x"}`, `{"result":`, `"`, "\ufeff", "\xff{"} {
		f.Add(noise)
	}
	f.Fuzz(func(t *testing.T, noise string) {
		if m, found := FindMessage([]byte(noise)); found {
			require.Contains(t, noise, string(m.Result))
		}
		if strings.Count(noise, "{") >= maxFalseStarts {
			return
		}
		for part := range SplitLine([]byte(response + noise)) {
			require.Equal(t, response, string(part))
			break
		}
		m, found := FindMessage([]byte(noise + response))
		require.True(t, found)
		require.Equal(t, response, string(m.Encode()))
	})
}
