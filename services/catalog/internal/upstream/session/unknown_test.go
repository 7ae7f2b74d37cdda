package session

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/internal/mcp"
)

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
	assert.True(t, rpcSaysUnknown(&mcp.Error{Code: -32602, Message: "Invalid params", Data: []byte(`"Tool not found: read"`)}, "read"))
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
