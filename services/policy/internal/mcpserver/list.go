package mcpserver

import (
	"context"
	"time"

	"github.com/toolcrib/toolcrib/internal/jsonv"
	"github.com/toolcrib/toolcrib/internal/mcp"
	"github.com/toolcrib/toolcrib/internal/serve"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
)

const listMetric = "mcp/" + mcp.MethodListTools

func (x *exchange) listTools(ctx context.Context, req request) (jsonv.Value, *mcp.Error) {
	cursor, isText := jsonv.String(req.params["cursor"])
	if !isText && !jsonv.Absent(req.params["cursor"]) {
		return nil, errorf(mcp.CodeInvalidParams, "params.cursor: must be a string")
	}
	started := time.Now()
	page, err := x.Shelf.List(ctx, &policyv1.ListToolsRequest{PageToken: cursor})
	if err != nil {
		refusal := public(ctx, err)
		serve.Count(listMetric, string(refusal.Reason), time.Since(started))
		return nil, rpcError(refusal)
	}
	result := encodePage(page, req.revision)
	serve.Count(listMetric, "", time.Since(started))
	return result, nil
}

func encodePage(page *policyv1.ListToolsResponse, revision mcp.Revision) jsonv.Value {
	definitions := make([]jsonv.Value, len(page.GetTools()))
	for i, tool := range page.GetTools() {
		definitions[i] = revision.Definition(mcp.Tool{
			Name:        tool.GetAlias(),
			InputSchema: jsonv.Value(tool.GetInputSchemaJson()),
			Definition:  jsonv.Value(tool.GetDefinitionJson()),
		})
	}
	// The tools go in last, so that they are not scanned again.
	result := revision.Complete(jsonv.Value(`{"ttlMs":0,"cacheScope":"private"}`))
	if next := page.GetNextPageToken(); next != "" {
		result = jsonv.Set(result, "nextCursor", jsonv.Quote(next))
	}
	return jsonv.Set(result, "tools", mcp.Array(definitions))
}
