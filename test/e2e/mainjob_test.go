package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/internal/apierr"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/pkg/mcptest"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func TestMainJob(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, rig.Options{Catalogs: 2, Policies: 2})
	s.Bot("helper")

	for _, id := range []string{"over-http", "over-stdio"} {
		mcp := rig.NewMCP(t, mcptest.Options{Tools: rig.Tools("read", "write", "zap"), PageSize: 2})
		server := rig.OverHTTP(t, id, mcp)
		if id == "over-stdio" {
			server = rig.OverStdio(t, id, mcp)
		}
		first := s.Register(server)
		require.Equal(t, catalogv1.HealthState_HEALTH_STATE_HEALTHY, first.GetHealth().GetState(), first.GetHealth().GetMessage())
		assert.Equal(t, []string{id + "/read", id + "/write", id + "/zap"}, rig.Refs(s.Second().CatalogTools(id)))

		granted := s.Grant(&policyv1.Grant{BotId: "helper", Ref: id + "/read"})
		assert.Equal(t, policyv1.GrantState_GRANT_STATE_ACTIVE, granted.GetState())
		assert.Equal(t, []string{id + "/read"}, rig.Refs(s.Second().BotTools("helper")))
		assert.Equal(t, `{"n":9007199254740993}`, s.Text("helper", id+"/read", `{"n":9007199254740993}`))
		assert.Equal(t, "{}", s.Second().Text("helper", id+"__read", ""))
		_, err := s.Call("helper", id+"/write", "")
		rig.Refused(t, err, apierr.NotGranted)

		removed, err := s.Remove(id)
		require.NoError(t, err)
		assert.Equal(t, []string{id + "/read"}, rig.Refs(removed.GetReleasedGrants()))
		assert.Equal(t, []string{"helper"}, removed.GetBotIds())

		assert.NotEqual(t, first.GetUid(), s.Register(server).GetUid())
		_, err = s.Second().Call("helper", id+"/read", "")
		rig.Refused(t, err, apierr.NotGranted)
		assert.Empty(t, s.Grants("helper"))
		assert.Empty(t, s.BotTools("helper"))
		assert.Equal(t, 2, mcp.Count("tools/call"))
	}

	s.AwaitAudit("server.created", 4)
	s.AwaitAudit("tools.changed", 4)
	s.AwaitAudit("call.finished", 4)
	counts := map[string]int{}
	for _, event := range s.Audit("") {
		counts[event.GetType()]++
		assert.Equal(t, "admin", event.GetPrincipal(), event.GetType())
	}
	assert.Equal(t, map[string]int{
		"bot.created": 1, "server.created": 4, "tools.changed": 4, "grant.created": 2, "grant.released": 2, "server.removed": 2,
		"call.started": 4, "call.finished": 4, "call.refused": 4,
	}, counts)
}
