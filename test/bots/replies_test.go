package bots

import (
	"context"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/pkg/client"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/pkg/mcptest"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func answering(name string, reply mcptest.Reply) mcptest.Tool {
	return mcptest.Tool{Name: name, Handler: func(context.Context, *mcptest.Request) mcptest.Reply { return reply }}
}

func TestALargeResultIsWholeOrSaysThatItIsNot(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, rig.Options{})
	large := strings.Repeat("A", 5<<20)
	mcp := rig.NewMCP(t, mcptest.Options{Tools: []mcptest.Tool{
		answering("text", mcptest.Text(large)),
		answering("image", mcptest.Result(`{"content":[{"type":"image","mimeType":"image/png","data":"`+large+`"}]}`)),
	}})
	s.Register(rig.OverHTTP(t, "files", mcp))
	s.Bot("bot", "files/*")
	crib, err := client.Dial(s.Policies[0].Address, client.Options{Token: rig.RuntimeToken})
	require.NoError(t, err)
	defer crib.Close()

	for _, tool := range []string{"files/text", "files/image"} {
		req := &policyv1.CallToolRequest{BotId: "bot", Tool: tool, RequestId: tool}
		_, err := s.Runtime.CallTool(t.Context(), req)
		assert.Contains(t, rig.Refused(t, err, apierr.ResultTooLarge).Message, "max_result_bytes")
		assert.Equal(t, "result_too_large", s.Audit("call.finished")[0].GetOutcome())
		_, err = s.Runtime.CallTool(t.Context(), req)
		rig.Refused(t, err, apierr.DuplicateCall)

		cut, err := s.Runtime.CallTool(t.Context(), &policyv1.CallToolRequest{BotId: "bot", Tool: tool, MaxResultBytes: 100})
		require.NoError(t, err)
		assert.Contains(t, cut.GetText(), "[truncated")
		assert.LessOrEqual(t, len(cut.GetText()), 100)

		whole, err := crib.For("bot", "").Call(t.Context(), client.Call{Tool: tool})
		require.NoError(t, err)
		assert.True(t, strings.Contains(whole.GetResultJson(), large)) //nolint:testifylint // A failure would print it all.
	}

	loop := exec.CommandContext(t.Context(), rig.Build(t, "pkg/examples/loop"), "bot")
	loop.Env = []string{"TOOLCRIB_POLICY=" + s.Policies[0].Address, "TOOLCRIB_TOKEN=" + rig.RuntimeToken}
	loop.Stdin = strings.NewReader("files__image {}\n")
	shown, err := loop.Output()
	require.NoError(t, err)
	assert.Greater(t, len(shown), len(large), "the model is handed the image")
}

func TestABareToolNameIsAuditedUnderNoServer(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, rig.Options{})
	s.Bot("bot")
	for tool, server := range map[string]string{"read_text_file": "", "list_repositories": "", "files/read": "files", "files__read": "files"} {
		_, err := s.Call("bot", tool, "")
		rig.Refused(t, err, apierr.NotGranted)
		assert.Equal(t, server, s.Audit("call.refused")[0].GetServerId(), tool)
	}
}
