package mcptest_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/toolcrib/toolcrib/pkg/mcptest"
)

func Example() {
	server := mcptest.New(mcptest.Options{Tools: []mcptest.Tool{{Name: "search"}}})
	web := httptest.NewServer(server)
	defer web.Close()
	defer server.Close()

	// This stands in for the client under test.
	var session string
	send := func(method string) string {
		body := strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"` + method + `"}`)
		req, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, web.URL, body)
		req.Header.Set("Mcp-Session-Id", session)
		resp, err := web.Client().Do(req)
		if err != nil {
			return err.Error()
		}
		defer resp.Body.Close()
		if session == "" {
			session = resp.Header.Get("Mcp-Session-Id")
		}
		reply, _ := io.ReadAll(resp.Body)
		return fmt.Sprintf("%d %s", resp.StatusCode, reply)
	}
	send("initialize")

	// A tool is renamed while a listing is on its way.
	gate := server.Hold("tools/list")
	go func() {
		<-gate.Arrived()
		server.SetTools(mcptest.Tool{Name: "find"})
		gate.Release()
	}()
	fmt.Println(send("tools/list"))

	// The server has an outage, and recovers.
	restore := server.Intercept("", func(context.Context, *mcptest.Request, mcptest.Handler) mcptest.Reply {
		return mcptest.HTTPStatus(http.StatusServiceUnavailable, "try later")
	})
	fmt.Println(send("tools/list"))
	restore()
	fmt.Println(send("tools/list"))

	fmt.Println(server.Count("tools/list"), "listings")
	// Output:
	// 200 {"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"search","inputSchema":{"type":"object"}}]}}
	// 503 try later
	// 200 {"jsonrpc":"2.0","id":1,"result":{"tools":[{"name":"find","inputSchema":{"type":"object"}}]}}
	// 3 listings
}
