package upstream

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/internal/result"
	"github.com/toolcrib/toolcrib/pkg/mcptest"
)

func TestUnknownTool(t *testing.T) {
	eachWay(t, func(t *testing.T, f *fixture) {
		for i, reply := range []mcptest.Reply{
			mcptest.Error(-32602, "Unknown tool: echo"), mcptest.Error(-32601, "Tool 'echo' not found"), mcptest.Error(-32601, "Method not found"),
			mcptest.ToolError("MCP error -32602: Tool echo not found"),
			mcptest.ToolError("Unknown tool: echo. Available: " + strings.Repeat("another_tool, ", 1000)),
			mcptest.Result(`{"content": [{"type": "text", "text": "Unknown tool: echo"}], "isError" : true}`),
		} {
			f.reply("tools/call", reply)
			answer, err := f.pool().Call(t.Context(), f.server(""), Call{Name: "echo"})
			require.NoError(t, err)
			assert.True(t, answer.ReadsAsUnknownTool, i)
		}
	})
}

func TestWordingsOfAnUnknownTool(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"read", "tool", "db.query", "Run Job", "a(b", "t", "日本語"} {
		for _, text := range []string{
			"Unknown tool: %s", `unknown tool "%s"`, "Unknown tool: '%s'", "Tool %s not found", "tool '%s' not found: tool not found",
			"Tool not found: %s", "No such tool: %s", "Error: Unknown tool `%s`.", "The tool “%s” does not exist", "No tool named %s",
			"Tool with name %s was not found", "Invalid tool name: %s", "%s: unknown tool", "'%s' is not a known tool",
			"Method not found: %s", "No tool found with name: %s", "Tool [%s] is not registered", "Tool %s is unknown",
		} {
			assert.True(t, saysUnknown(fmt.Sprintf(text, tool), tool), text, tool)
		}
		for _, text := range []string{
			"Unknown tool: %s_all", "Unknown tool: %s.v2", "Tool my-%s not found", "Error executing tool %s: file not found",
			"Invalid arguments for tool %s: unknown field", "%s: not found", "File %s not found", "Tool %s failed: user does not exist",
			"Error calling tool '%s': Not found", "Unknown argument for tool %s", "Invalid tool %s arguments",
		} {
			assert.False(t, saysUnknown(fmt.Sprintf(text, tool), tool), text, tool)
		}
	}
	assert.True(t, saysUnknown("tool not found", "read"))
	assert.True(t, rpcSaysUnknown(&mcp.JSONRPCErrorDetails{Code: -32602, Message: "Invalid params", Data: "Tool not found: read"}, "read"))
}

func TestOtherErrorsReachTheCaller(t *testing.T) {
	eachWay(t, func(t *testing.T, f *fixture) {
		replies := map[string]mcptest.Reply{
			"Invalid arguments for tool echo: path is required": mcptest.Error(-32602, "Invalid arguments for tool echo: path is required"),
			"file not found":      mcptest.ToolError("file not found"),
			"Unknown tool: other": mcptest.ToolError("Unknown tool: other"),
			"Unknown tool: echo":  mcptest.Error(-32603, "Unknown tool: echo"),
			"bad key REDACTED":    mcptest.Error(-32000, "bad key "+secret),
		}
		if f.way != statelessHTTP && f.way != statelessStdio {
			replies["the tool's own code"] = mcptest.Error(codeUnsupportedRevision, "the tool's own code")
		}
		if !f.way.isStdio() {
			for _, status := range []int{400, 404, 422, 500} {
				text := fmt.Sprint("session_id must be a number, not ", status)
				replies[text] = mcptest.HTTPStatus(status, `{"jsonrpc":"2.0","id":1,"error":{"code":-32602,"message":"`+text+`"}}`)
			}
		}
		for text, reply := range replies {
			f.reply("tools/call", reply)
			out, err := f.call("", "echo", "{}")
			require.NoError(t, err, text)
			assert.Equal(t, result.Summary{Text: text, IsError: true}, result.Parse(out))
		}
		assert.Equal(t, len(replies), f.Count("tools/call"), "none is sent again")

		f.reply("tools/call", mcptest.Text("Unknown tool: echo"))
		assert.Equal(t, "Unknown tool: echo", f.text("", "echo"), "a result that is no error")
		f.reply("tools/call", mcptest.Result(`{"resultType":"input_required","inputRequests":{}}`))
		assert.Contains(t, f.text("", "echo"), "asked for more input")
	})
}

func TestAnErrorsDataKeepsItsDigitsAndLosesItsSecrets(t *testing.T) {
	eachWay(t, func(t *testing.T, f *fixture) {
		for data, want := range map[string]string{
			`{"z":9007199254740993,"a":1.10}`: `{"z":9007199254740993,"a":1.10}`,
			`["` + secret + `"]`:              `["REDACTED"]`,
			`"\u00733cret&<token>"`:           `"REDACTED"`,
		} {
			for _, asEvent := range []bool{false, true} {
				f.handle(func(_ context.Context, r *mcptest.Request) mcptest.Reply {
					if asEvent {
						r.Progress(1, "")
					}
					return mcptest.ErrorData(-32602, "no", data)
				})
				out, err := f.call("", "tool", "{}")
				require.NoError(t, err)
				assert.Contains(t, out, `"data":`+want)
			}
		}
	})
}
