package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/internal/jsonv"
	"github.com/toolcrib/toolcrib/services/catalog/internal/egress"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func requireStorable(t *testing.T, text string) {
	require.True(t, utf8.ValidString(text) && !strings.Contains(text, "\x00"), "%q", text)
}

func FuzzPage(f *testing.F) {
	for _, seed := range []string{
		`{"tools":[{"name":"a"},null,7],"nextCursor":"","ttlMs":1e3}`, `{}`, `{"tools":[],"tools":[1,2,3,4,5,6]}`,
		"{\"tools\":[ \"\xff\\ud800\" ],\"ttlMs\":-1e999}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		page, failure := parsePage(raw, 4)
		if failure != nil {
			return
		}
		require.LessOrEqual(t, len(page.entries), 5)
		require.GreaterOrEqual(t, page.ttl(), time.Duration(0))
		require.Equal(t, len(page.entries) > 0, repeats(page.entries, page.entries))
		for _, entry := range page.entries {
			require.True(t, json.Valid(entry) && bytes.Contains(raw, entry), "%q", entry)
		}
	})
}

// FuzzResponse answers a call over streamable HTTP with any response at all.
func FuzzResponse(f *testing.F) {
	for _, seed := range []string{
		`{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"Unknown tool: x"}],"isError":true}}`,
		`{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"\u0000 session","data":[9007199254740993]}}`,
		`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"message":"\ud800"}}`,
		`{"jsonrpc":"2.0","id":1,"error":"bare"}`, "<html>\x00\xff",
	} {
		for _, status := range []uint16{0, 200, 300} {
			f.Add(status, false, []byte(seed))
			f.Add(status, true, []byte("event: message\r\ndata: "+seed+"\r\n\r\n"))
		}
	}
	f.Fuzz(func(t *testing.T, status uint16, events bool, body []byte) {
		contentType := "application/json"
		if events {
			contentType = "text/event-stream"
		}
		d := &dialer{
			secrets: newSecrets(Target{}, Token{}),
			opts:    Options{CallTimeout: patience, MaxCallTime: patience, MaxResultBytes: 1 << 10, MaxJSONDepth: 16},
			target:  Target{HTTP: &HTTP{URL: &url.URL{Scheme: "http", Host: "server.test"}}}, listChanged: func() {},
			http: roundTripper(func(req *http.Request) (*http.Response, error) {
				return &http.Response{
					StatusCode: 200 + int(status%400), Header: http.Header{"Content-Type": {contentType}}, Request: req,
					Body: io.NopCloser(iotest.HalfReader(bytes.NewReader(body))),
				}, nil
			}),
		}
		s, failure := d.openStreamable(t.Context())
		require.Nil(t, failure)
		defer s.close()
		s.setRevision(statelessRevision)
		answer, failure := s.answer(t.Context(), Call{Name: "x"}, d.opts)
		if failure != nil {
			require.NotEqual(t, failTimeout, failure.Kind)
			requireStorable(t, failure.Message)
			return
		}
		out := answer.Result
		requireStorable(t, out)
		require.True(t, json.Valid([]byte(out)) && jsonv.Value(out).Kind() == '{', out)
	})
}

// FuzzStream reads the same bytes as a process's output and as a legacy stream.
func FuzzStream(f *testing.F) {
	for _, seed := range []string{
		"event: endpoint\ndata: /messages?s=1\n\ndata: {\"jsonrpc\":\"2.0\",\"id\":\"p\",\"method\":\"ping\"}\n\n",
		"event: endpoint\r\ndata: //other.test\r\n\r\n", "event:endpoint\ndata:\x00%zz\n\n",
		"log\n\ufeff{\"id\":1,\"jsonrpc\":\"2.0\",\"error\":{\"data\":1}}\n{\"id\":1}",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		s := new(dialer).newSession()
		defer s.close()
		out, err := io.ReadAll(s.filterLines(bytes.NewReader(stream), skipNoise))
		require.NoError(t, err)
		for line := range bytes.Lines(out) {
			require.True(t, jsonv.Value(line).Kind() == '{' && bytes.Contains(stream, line), "%q", line)
		}

		base := &url.URL{Scheme: "http", Host: "server.test"}
		watch := &sseWatch{session: s, base: base, client: &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
			require.Equal(t, egress.Origin(base), egress.Origin(req.URL))
			return nil, context.Canceled
		})}}
		if out, err = io.ReadAll(s.filterLines(bytes.NewReader(stream), watch.line)); err != nil {
			requireStorable(t, err.Error())
		} else if len(stream) <= smallMessage {
			require.Equal(t, string(stream), string(out))
		}
	})
}

func FuzzUnknownTool(f *testing.F) {
	f.Add("Tool 'a' not found", "a")
	f.Add("\xff\x00 tool", "\xfftool")
	f.Fuzz(func(t *testing.T, text, tool string) {
		if saysUnknown(text, tool) {
			require.Regexp(t, "(?i)tool|method", text)
		}
		if tool != "" && len(tool) <= 512 && utf8.ValidString(tool) && !strings.Contains(tool, "\x00") {
			require.True(t, saysUnknown("Unknown tool: '"+tool+"'", tool))
		}
	})
}
