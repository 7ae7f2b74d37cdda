//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

// locationSchema makes the SDK insist on an Mcp-Param-Bay header that matches
// the argument.
const locationSchema = `{"type": "object", "properties": {
	"bay": {"type": "string", "x-mcp-header": "Bay"},
	"tool": {"type": "string"}
}}`

type location struct {
	Bay  string `json:"bay"`
	Tool string `json:"tool"`
}

// goSDK serves two tools, a page each. The SDK speaks older revisions too, so a
// result names the one that was used.
func goSDK(t *testing.T, id string) *catalogv1.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "interop", Version: "1"}, &mcp.ServerOptions{PageSize: 1})
	for _, name := range []string{"locate", "scrap"} {
		mcp.AddTool(server, &mcp.Tool{Name: name, InputSchema: json.RawMessage(locationSchema)}, locate)
	}
	return rig.OverHTTP(t, id, mcp.NewStreamableHTTPHandler(
		func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
}

func locate(_ context.Context, req *mcp.CallToolRequest, at location) (*mcp.CallToolResult, any, error) {
	text := fmt.Sprintf("%s is in bay %s, says revision %s", at.Tool, at.Bay, req.Extra.Header.Get("Mcp-Protocol-Version"))
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, nil
}
