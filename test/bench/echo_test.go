package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/test/internal/rig"
)

// echoVariable makes the test binary the echo server, at that address.
const echoVariable = "TOOLCRIB_BENCH_ECHO"

const arguments = `{"text":"hello"}`

var (
	smallText = "hello"
	largeText = strings.Repeat("0123456789abcde ", 1<<16)
)

func textResult(text string) []byte {
	return []byte(`{"content":[{"type":"text","text":"` + text + `"}]}`)
}

// toolList is a list of n tools of about 400 bytes each.
func toolList(n int) []byte {
	tools := make([]string, n)
	for i := range tools {
		tools[i] = fmt.Sprintf(`{"name":"tool_%d","description":"Looks up record %[1]d in the archive, and returns its fields as text.",`+
			`"inputSchema":{"type":"object","properties":{"text":{"type":"string","description":"What to look for."},`+
			`"limit":{"type":"integer","description":"The most to return.","minimum":1},"exact":{"type":"boolean"}},"required":["text"]},`+
			`"annotations":{"readOnlyHint":true}}`, i)
	}
	return []byte(`{"tools":[` + strings.Join(tools, ",") + `]}`)
}

// serveEcho is the baseline: net/http and fixed JSON. The path /wide has 2,000
// tools, /narrow has 20, /large answers with 1 MiB, and any other has 100 tools.
func serveEcho(address string) error {
	results := map[string][]byte{
		"server/discover":    []byte(`{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`),
		"tools/list":         toolList(toolsPerServer),
		"/wide tools/list":   toolList(wideTools),
		"/narrow tools/list": toolList(narrowTools),
		"tools/call":         textResult(smallText),
		"/large tools/call":  textResult(largeText),
	}
	return http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var req struct {
			ID     json.RawMessage `json:"id"`
			Method string          `json:"method"`
		}
		if body, err := io.ReadAll(r.Body); err != nil || json.Unmarshal(body, &req) != nil {
			http.Error(w, "not JSON-RPC", http.StatusBadRequest)
			return
		}
		result := results[r.URL.Path+" "+req.Method]
		if result == nil {
			result = results[req.Method]
		}
		head := `{"jsonrpc":"2.0","id":` + string(req.ID) + `,"result":`
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Content-Length", strconv.Itoa(len(head)+len(result)+1))
		_, _ = io.WriteString(w, head)
		_, _ = w.Write(result)
		_, _ = io.WriteString(w, "}")
	}))
}

// echo is the URL of a running echo server.
type echo string

func startEcho(b *testing.B) echo {
	address := rig.FreeAddress(b)
	cmd := exec.CommandContext(b.Context(), os.Args[0])
	cmd.Env = []string{echoVariable + "=" + address}
	require.NoError(b, cmd.Start())
	b.Cleanup(func() { _ = cmd.Wait() })
	e := echo("http://" + address)
	rig.Eventually(b, "the echo server", func() bool { return e.direct("/", "tools/call", textResult(smallText))(b.Context()) == nil })
	return e
}

var directClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 128}}

// direct sends one request to the echo server, and compares its bytes unparsed.
func (e echo) direct(path, method string, result []byte) operation {
	body := `{"jsonrpc":"2.0","id":1,"method":"` + method + `","params":{"name":"tool_1","arguments":` + arguments + `}}`
	want := slices.Concat([]byte(`{"jsonrpc":"2.0","id":1,"result":`), result, []byte("}"))
	return func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, string(e)+path, strings.NewReader(body))
		if err != nil {
			return err
		}
		resp, err := directClient.Do(req)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		got, err := io.ReadAll(resp.Body)
		return check(err, bytes.Equal(got, want))
	}
}
