package bench

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
)

const revision = "2026-07-28"

// mcpRequest is one request to policy's MCP endpoint.
type mcpRequest struct {
	token  string
	method string
	// tool is the alias that a call names.
	tool string
	// params are JSON members, each followed by a comma.
	params string
}

// post returns the response's body unparsed, as the baseline does.
func (l *load) post(ctx context.Context, r mcpRequest) ([]byte, error) {
	body := `{"jsonrpc":"2.0","id":1,"method":"` + r.method + `","params":{` + r.params +
		`"_meta":{"io.modelcontextprotocol/protocolVersion":"` + revision + `","io.modelcontextprotocol/clientCapabilities":{}}}}`
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, l.Policies[0].URL+"/mcp", strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+r.token)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	req.Header.Set("Mcp-Protocol-Version", revision)
	req.Header.Set("Mcp-Method", r.method)
	if r.tool != "" {
		req.Header.Set("Mcp-Name", r.tool)
	}
	resp, err := directClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	got, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s: %s", r.method, resp.Status, got)
	}
	return got, err
}

// issueTokens gives every bot a token, so that MCP calls come from as many bots as gRPC's do.
func (l *load) issueTokens() {
	tokens := make([]string, l.servers*botsPerServer)
	each(l.b, len(tokens), func(ctx context.Context, n int) error {
		resp, err := l.Policy.CreateBotToken(ctx, &policyv1.CreateBotTokenRequest{BotId: "b" + strconv.Itoa(n)})
		tokens[n] = resp.GetToken()
		return err
	})
	l.tokens = map[string]string{}
	for n, token := range tokens {
		l.tokens["b"+strconv.Itoa(n)] = token
	}
}

func (l *load) mcpCall(ctx context.Context) error {
	bot, ref := l.pick(0)
	alias := strings.Replace(ref, "/", "__", 1)
	got, err := l.post(ctx, mcpRequest{
		token:  l.tokens[bot],
		method: "tools/call",
		tool:   alias,
		params: `"name":"` + alias + `","arguments":` + arguments + `,`,
	})
	return check(err, bytes.Contains(got, []byte(`"content":[{"type":"text","text":"`+smallText+`"}]`)))
}

// mcpList reads all pages once and counts their tools. The operation reads them
// again and compares the bytes.
func (l *load) mcpList(token string, tools int) operation {
	var (
		requests []mcpRequest
		pages    [][]byte
		listed   int
	)
	request := mcpRequest{token: token, method: "tools/list"}
	for {
		got, err := l.post(l.b.Context(), request)
		require.NoError(l.b, err)
		var page struct {
			Result struct {
				Tools      []json.RawMessage `json:"tools"`
				NextCursor string            `json:"nextCursor"`
			} `json:"result"`
		}
		require.NoError(l.b, json.Unmarshal(got, &page))
		requests = append(requests, request)
		pages = append(pages, got)
		listed += len(page.Result.Tools)
		if page.Result.NextCursor == "" {
			break
		}
		request.params = `"cursor":"` + page.Result.NextCursor + `",`
	}
	require.Equal(l.b, tools, listed)

	return func(ctx context.Context) error {
		for i, request := range requests {
			got, err := l.post(ctx, request)
			if err := check(err, bytes.Equal(got, pages[i])); err != nil {
				return err
			}
		}
		return nil
	}
}
