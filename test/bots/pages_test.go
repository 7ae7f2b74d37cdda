package bots

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/toolcrib/toolcrib/internal/apierr"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/pkg/mcptest"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

// A later page reads only the servers that it reaches, and must still show every
// change. A bot with few servers and one with many are confirmed in different ways.
func TestLaterPagesAreCurrent(t *testing.T) {
	t.Parallel()
	for _, servers := range []int{12, 70} {
		t.Run(fmt.Sprint(servers, " servers"), func(t *testing.T) {
			t.Parallel()
			laterPagesAreCurrent(t, servers)
		})
	}
}

func laterPagesAreCurrent(t *testing.T, servers int) {
	w := world{Stack: rig.Start(t, rig.Options{Policies: 2}), t: t, id: "bot"}
	w.Bot(w.id)
	w.token = w.BotToken(w.id).GetToken()
	var upstreams []*mcptest.Server
	for n := range servers {
		id := fmt.Sprintf("s%02d", n)
		upstreams = append(upstreams, w.Serve(id, "a", "b"))
		w.Grant(&policyv1.Grant{BotId: w.id, Ref: id + "/*"})
	}
	// Changes are made on the other replica.
	bot := w.As(w.token, 1)
	page := func(token string) (*policyv1.ListToolsResponse, error) {
		return bot.Runtime.ListTools(t.Context(), &policyv1.ListToolsRequest{PageSize: 4, PageToken: token})
	}
	mustPage := func(token string) *policyv1.ListToolsResponse {
		resp, err := page(token)
		require.NoError(t, err)
		return resp
	}
	// across returns the second page as it is after a change that must alter the etag.
	across := func(what string, change func()) *policyv1.ListToolsResponse {
		first := mustPage("")
		require.Equal(t, first.GetEtag(), mustPage(first.GetNextPageToken()).GetEtag(), what)
		change()
		second := mustPage(first.GetNextPageToken())
		assert.NotEqual(t, first.GetEtag(), second.GetEtag(), what)
		assert.Equal(t, mustPage("").GetEtag(), second.GetEtag(), what)
		return second
	}
	block := func(ref string) func() {
		return func() { w.must(w.Policy.BlockTool(t.Context(), &policyv1.BlockToolRequest{Ref: ref})) }
	}
	revoke := func(ref string) {
		w.must(w.Policy.RevokeGrant(t.Context(), &policyv1.RevokeGrantRequest{BotId: w.id, Ref: ref}))
	}
	awaitClock := func(at time.Time) {
		rig.Eventually(t, "the database's clock", func() bool { return w.PolicyDB.Int("SELECT (now() > $1)::int", at) == 1 })
	}

	across("a block beyond the page", block("s11/a"))
	second := across("a block on the page", block("s02/a"))
	assert.Equal(t, []string{"s02/b", "s03/a", "s03/b", "s04/a"}, rig.Refs(second.GetTools()))
	across("a revoke beyond the page", func() { revoke("s10/*") })
	across("a new tool beyond the page", func() {
		upstreams[9].SetTools(rig.Tools("a", "b", "c")...)
		w.must(w.Refresh("s09"))
	})

	end := time.Now().Add(3 * time.Second)
	w.Grant(&policyv1.Grant{BotId: w.id, Ref: "s10/a", ExpireTime: timestamppb.New(end)})
	across("an expiry beyond the page", func() { awaitClock(end) })

	end = time.Now().Add(3 * time.Second)
	w.Grant(&policyv1.Grant{BotId: w.id, Ref: "s10/b", Condition: fmt.Sprintf("now < timestamp(%q)", end.UTC().Format(time.RFC3339Nano))})
	across("a condition on the clock beyond the page", func() { awaitClock(end) })

	next := mustPage("").GetNextPageToken()
	upstreams[3].Intercept("tools/list", func(context.Context, *mcptest.Request, mcptest.Handler) mcptest.Reply {
		return mcptest.Error(-32603, "down")
	})
	_, err := w.Refresh("s03")
	require.Error(t, err)
	assert.Equal(t, catalogv1.HealthState_HEALTH_STATE_DEGRADED, mustPage(next).GetServers()[1].GetHealth().GetState())

	var paged []string
	for resp := mustPage(""); ; resp = mustPage(resp.GetNextPageToken()) {
		paged = append(paged, rig.Refs(resp.GetTools())...)
		if resp.GetNextPageToken() == "" {
			break
		}
	}
	assert.Equal(t, rig.Refs(w.BotTools(w.id)), paged)

	w.suspend(true)
	_, err = page(next)
	rig.Refused(t, err, apierr.BotDisabled)
	w.suspend(false)
	mustPage(next)
	w.revokeToken()
	_, err = page(next)
	rig.Refused(t, err, apierr.Unauthenticated)
}

// Refs sort differently from server ids, since "-" comes before "/". The bot has more
// grants than are read at once, of its own and through a profile.
func TestPagesOfAccessJoinUp(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, rig.Options{})
	var names []string
	for n := range 50 {
		names = append(names, fmt.Sprintf("t%02d", n))
	}
	s.Bot("bot")
	_, err := s.Policy.CreateProfile(t.Context(), &policyv1.CreateProfileRequest{Profile: &policyv1.Profile{Id: "a2"}})
	require.NoError(t, err)
	grants := []*policyv1.Grant{
		{BotId: "bot", Kind: policyv1.GrantKind_GRANT_KIND_SKILL, Ref: "a1"},
		{BotId: "bot", Kind: policyv1.GrantKind_GRANT_KIND_PROFILE, Ref: "a2"},
	}
	want := []string{"a1", "a2"}
	for i, id := range []string{"a", "a-b", "a-b-c", "a0", "b", "c", "d"} {
		s.Serve(id, names...)
		for n, name := range names {
			grant := &policyv1.Grant{BotId: "bot", Ref: id + "/" + name}
			if i > 3 {
				grant = &policyv1.Grant{ProfileId: "a2", Ref: id + "/" + name}
			}
			want = append(want, grant.GetRef())
			// Every other server has a wildcard in place of its last grant.
			if i%2 == 0 && n == len(names)-1 {
				grant.Ref = id + "/*"
			}
			grants = append(grants, grant)
		}
	}
	_, err = s.Policy.BatchCreateGrants(t.Context(), &policyv1.BatchCreateGrantsRequest{Grants: grants})
	require.NoError(t, err)
	slices.Sort(want)

	for _, size := range []int32{7, 50, 101, 1000} {
		req := &policyv1.ListAccessRequest{BotId: "bot", PageSize: size}
		var got []string
		for {
			resp, err := s.Policy.ListAccess(t.Context(), req)
			require.NoError(t, err)
			for _, access := range resp.GetAccess() {
				assert.NotEmpty(t, access.GetViaGrants(), access.GetRef())
				assert.Empty(t, access.GetBlockers(), access.GetRef())
			}
			got = append(got, rig.Refs(resp.GetAccess())...)
			req.PageToken = resp.GetNextPageToken()
			if req.GetPageToken() == "" {
				break
			}
		}
		assert.Equal(t, want, got, size)
	}
}
