// Package demo is a small MCP server, with the bot and the grant that let a
// new user call it.
package demo

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// The names under which the demo is registered.
const (
	ServerID = "demo"
	BotID    = "demo-bot"
	EchoRef  = ServerID + "/echo"
	AddRef   = ServerID + "/add"
)

type echoArguments struct {
	Text string `json:"text" jsonschema:"the text to return"`
}

type addArguments struct {
	A float64 `json:"a" jsonschema:"the first number"`
	B float64 `json:"b" jsonschema:"the second number"`
}

// Handler serves the demo's tools over streamable HTTP.
func Handler() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "toolcrib-demo", Version: "1"}, nil)
	addTool(server, "echo", "Returns the text it is given.", func(args echoArguments) string {
		return args.Text
	})
	addTool(server, "add", "Adds two numbers.", func(args addArguments) string {
		return strconv.FormatFloat(args.A+args.B, 'f', -1, 64)
	})
	addTool(server, "now", "Returns the time in UTC.", func(struct{}) string {
		return time.Now().UTC().Format(time.RFC3339)
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server },
		&mcp.StreamableHTTPOptions{Stateless: true})
}

func addTool[Arguments any](server *mcp.Server, name, description string, run func(Arguments) string) {
	tool := &mcp.Tool{Name: name, Description: description, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}
	mcp.AddTool(server, tool, func(_ context.Context, _ *mcp.CallToolRequest, args Arguments) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: run(args)}}}, nil, nil
	})
}
