package upstream

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/pkg/mcptest"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func deleteBot(t *testing.T, s *rig.Stack, id string) {
	t.Helper()
	_, err := s.Policy.DeleteBot(t.Context(), &policyv1.DeleteBotRequest{Id: id})
	require.NoError(t, err)
}

func awaitSessions(t *testing.T, mcp *mcptest.Server, n int) {
	t.Helper()
	rig.Eventually(t, "the deleted bot's sessions to close", func() bool { return mcp.Sessions() == n })
}

func TestADeletedBotsSessionsClose(t *testing.T) {
	t.Parallel()
	t.Run("on every replica, and no other bot's", func(t *testing.T) {
		t.Parallel()
		s := rig.Start(t, rig.Options{Catalogs: 2})
		for _, id := range withSessions {
			mcp := serve(t, s, id, workspaces()...)
			s.Bot(id+"-other", id+"/*")
			s.Text(id+"-other", id+"/pick", `{"project":"scratch"}`)
			before := mcp.Sessions()
			for _, user := range []string{"", "ann", "bob", "cat", "dan", "eve/2"} {
				_, err := s.Runtime.CallTool(t.Context(), &policyv1.CallToolRequest{BotId: id, UserId: user, Tool: id + "/read"})
				require.NoError(t, err)
			}
			opened := mcp.Sessions()
			require.GreaterOrEqual(t, opened, before+6)
			deleteBot(t, s, id)
			awaitSessions(t, mcp, opened-6)
			assert.JSONEq(t, `{"project":"scratch"}`, s.Text(id+"-other", id+"/read", ""))
		}
	})

	t.Run("by a prune", func(t *testing.T) {
		t.Parallel()
		s := rig.Start(t, rig.Options{})
		mcp := serve(t, s, "stdio", workspaces()...)
		apply := func(bots string) {
			request := &policyv1.ApplyConfigRequest{Source: "git", Document: "version: 1\nbots: " + bots, Prune: true}
			_, err := s.Policy.ApplyConfig(t.Context(), request)
			require.NoError(t, err)
		}
		apply("{kept: {}, pruned: {grants: [stdio/read]}}")
		s.Text("pruned", "stdio/read", "")
		opened := mcp.Sessions()
		apply("{kept: {}}")
		awaitSessions(t, mcp, opened-1)
	})

	t.Run("while the catalog cannot be told", func(t *testing.T) {
		t.Parallel()
		s := rig.Start(t, rig.Options{})
		mcp := serve(t, s, "streamable", workspaces()...)
		s.Text("streamable", "streamable/read", "")
		opened := mcp.Sessions()
		up := s.CatalogDB.Down()
		deleteBot(t, s, "streamable")
		s.Policies[0].AwaitLog("telling the catalog of deleted bots failed")
		s.Policies[0].Kill()
		up()
		s.Policies[0].Start()
		awaitSessions(t, mcp, opened-1)
	})

	t.Run("opened by a call that the deletion overtook", func(t *testing.T) {
		t.Parallel()
		s := rig.Start(t, rig.Options{Link: true})
		mcp := serve(t, s, "streamable", workspaces()...)
		before := mcp.Sessions()
		arrived, release := s.Link.Hold(t, "InvokeTool")
		call := rig.Go(func() (*policyv1.CallToolResponse, error) { return s.Call("streamable", "streamable/read", "") })
		rig.Receive(t, arrived)
		deleteBot(t, s, "streamable")
		rig.Eventually(t, "the catalog to be told", func() bool { return s.PolicyDB.Int("SELECT count(*) FROM deleted_bots") == 0 })
		release()
		_, err := call.Wait(t)
		require.NoError(t, err)
		awaitSessions(t, mcp, before)
	})
}
