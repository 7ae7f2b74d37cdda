package bots

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/toolcrib/toolcrib/internal/apierr"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

// visitor is a bot of its own on a world's server. It asks the second replica with its
// own token, and admins change it on the first.
type visitor struct {
	world
	bot, ref string
	runtime  policyv1.RuntimeServiceClient
}

// visitorsCondition is met until the bot gets a label, or its tool an effect.
const visitorsCondition = `!("tier" in bot.labels) && tool.effect != "read"`

// newVisitor's bot holds the tool a, directly or through a profile with the bot's id.
func (w world) newVisitor(throughProfile bool) visitor {
	v := visitor{world: w, bot: fmt.Sprint("visitor", serial.Add(1)), ref: w.id + "/a"}
	w.Bot(v.bot)
	if throughProfile {
		w.must(w.Policy.CreateProfile(w.t.Context(), &policyv1.CreateProfileRequest{Profile: &policyv1.Profile{Id: v.bot}}))
		w.Grant(&policyv1.Grant{ProfileId: v.bot, Ref: v.ref})
		w.Grant(&policyv1.Grant{BotId: v.bot, Kind: policyv1.GrantKind_GRANT_KIND_PROFILE, Ref: v.bot})
	} else {
		w.Grant(&policyv1.Grant{BotId: v.bot, Ref: v.ref, Condition: visitorsCondition})
	}
	v.token = w.BotToken(v.bot).GetToken()
	v.runtime = w.As(v.token, 1).Runtime
	return v
}

// settle lists the server and waits for policy to have followed the catalog's events,
// each of which would outdate a snapshot by itself.
func (w world) settle() {
	w.t.Helper()
	w.CatalogTools(w.id)
	var last string
	require.NoError(w.t, w.CatalogDB.Pool.QueryRow(w.t.Context(), "SELECT id::text FROM events ORDER BY number DESC LIMIT 1").Scan(&last))
	rig.Eventually(w.t, "the follower to catch up", func() bool {
		return w.PolicyDB.Int("SELECT count(*) FROM catalog_events_seen WHERE id = $1", last) == 1
	})
}

// unlisted is how a list refuses a tool.
const unlisted = "unlisted"

// refusalOf returns the reason of a gRPC error, or "" for none.
func refusalOf(err error) string {
	if err == nil {
		return ""
	}
	if refusal := apierr.FromStatus(err); refusal != nil {
		return string(refusal.Reason)
	}
	return err.Error()
}

func (v visitor) callTool(req *policyv1.CallToolRequest) string {
	_, err := v.runtime.CallTool(v.t.Context(), req)
	return refusalOf(err)
}

func (v visitor) streamCall(req *policyv1.StreamCallRequest) string {
	stream, err := v.runtime.StreamCall(v.t.Context(), req)
	for err == nil {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return ""
	}
	return refusalOf(err)
}

func (v visitor) check(req *policyv1.CheckRequest) string {
	resp, err := v.runtime.Check(v.t.Context(), req)
	return refusalOf(err) + resp.GetReason()
}

func (v visitor) listTools(req *policyv1.ListToolsRequest) string {
	resp, err := v.runtime.ListTools(v.t.Context(), req)
	if err == nil && !slices.Contains(rig.Refs(resp.GetTools()), v.ref) {
		return unlisted
	}
	return refusalOf(err)
}

// overMCP returns "" for a result that is no error, and otherwise text that has the reason.
func (v visitor) overMCP(r wire) (refusal, body string) {
	r.replica = 1
	got := v.ask(r)
	switch {
	case got.status == http.StatusUnauthorized:
		return string(apierr.Unauthenticated), got.body
	case got.status != http.StatusOK || strings.Contains(got.body, `"isError":true`) || strings.Contains(got.body, `"error":`):
		return fmt.Sprint(got.status, " ", strings.ReplaceAll(got.body, string(apierr.Unauthenticated), "")), got.body
	default:
		return "", got.body
	}
}

// ways are the ways to ask for the tool a. Each returns "" if it is allowed.
var ways = map[string]func(visitor) string{
	"CallTool":   func(v visitor) string { return v.callTool(&policyv1.CallToolRequest{Tool: v.ref}) },
	"StreamCall": func(v visitor) string { return v.streamCall(&policyv1.StreamCallRequest{Tool: v.ref}) },
	"Check":      func(v visitor) string { return v.check(&policyv1.CheckRequest{Ref: v.ref}) },
	"ListTools":  func(v visitor) string { return v.listTools(&policyv1.ListToolsRequest{}) },
	"tools/call": func(v visitor) string {
		refusal, _ := v.overMCP(wire{body: v.callOf("")})
		return refusal
	},
	"tools/list": func(v visitor) string {
		refusal, body := v.overMCP(wire{body: rpc("tools/list", "{}")})
		if refusal == "" && !strings.Contains(body, v.id+"__a") {
			return unlisted
		}
		return refusal
	},
}

func (v visitor) updateBot(bot *policyv1.Bot, field string) {
	bot.Id = v.bot
	v.must(v.Policy.UpdateBot(v.t.Context(), &policyv1.UpdateBotRequest{Bot: bot, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{field}}}))
}

func (v visitor) replaceGrant(grant *policyv1.Grant) {
	grant.BotId = v.bot
	v.must(v.Policy.CreateGrant(v.t.Context(), &policyv1.CreateGrantRequest{Grant: grant, Replace: true}))
}

func (v visitor) expireToken() {
	v.PolicyDB.Exec("UPDATE bot_tokens SET expires_at = now() WHERE bot_uid = (SELECT uid FROM holders WHERE kind = 'bot' AND id = $1)", v.bot)
}

// ownCallRecords returns how many calls with the bot's token were put on the trail, as started or as refused.
func (v visitor) ownCallRecords() (records int) {
	for _, eventType := range []string{"call.started", "call.refused"} {
		resp, err := v.Policy.ListAuditEvents(v.t.Context(), &policyv1.ListAuditEventsRequest{Principal: "bot:" + v.bot, Type: eventType})
		require.NoError(v.t, err)
		records += len(resp.GetEvents())
	}
	return records
}

func TestEachNarrowingHoldsForAnotherReplicasNextRequest(t *testing.T) {
	t.Parallel()
	stack := rig.Start(t, rig.Options{Policies: 2})
	ctx := t.Context()
	const profileKind = policyv1.GrantKind_GRANT_KIND_PROFILE

	for name, c := range map[string]struct {
		throughProfile bool
		narrow         func(v visitor)
		want           apierr.Reason
	}{
		"a revoke": {want: apierr.NotGranted, narrow: func(v visitor) {
			v.must(v.Policy.RevokeGrant(ctx, &policyv1.RevokeGrantRequest{BotId: v.bot, Ref: v.ref}))
		}},
		"a condition": {want: apierr.ConditionFailed, narrow: func(v visitor) {
			v.replaceGrant(&policyv1.Grant{Ref: v.ref, Condition: "false"})
		}},
		"an expiry": {want: apierr.GrantExpired, narrow: func(v visitor) {
			v.replaceGrant(&policyv1.Grant{Ref: v.ref, ExpireTime: &timestamppb.Timestamp{Seconds: 1}})
		}},
		"a revoke from a profile": {throughProfile: true, want: apierr.NotGranted, narrow: func(v visitor) {
			v.must(v.Policy.RevokeGrant(ctx, &policyv1.RevokeGrantRequest{ProfileId: v.bot, Ref: v.ref}))
		}},
		"a condition on a profile": {throughProfile: true, want: apierr.ConditionFailed, narrow: func(v visitor) {
			v.replaceGrant(&policyv1.Grant{Kind: profileKind, Ref: v.bot, Condition: "false"})
		}},
		"deleting a profile": {throughProfile: true, want: apierr.NotGranted, narrow: func(v visitor) {
			v.must(v.Policy.DeleteProfile(ctx, &policyv1.DeleteProfileRequest{Id: v.bot}))
		}},
		"a suspension": {want: apierr.BotDisabled, narrow: func(v visitor) {
			v.updateBot(&policyv1.Bot{Disabled: true}, "disabled")
		}},
		"a label": {want: apierr.ConditionFailed, narrow: func(v visitor) {
			v.updateBot(&policyv1.Bot{Labels: map[string]string{"tier": "low"}}, "labels")
		}},
		"a block": {want: apierr.ToolBlocked, narrow: func(v visitor) {
			v.must(v.Policy.BlockTool(ctx, &policyv1.BlockToolRequest{Ref: v.ref}))
		}},
		"an effect": {want: apierr.ConditionFailed, narrow: func(v visitor) {
			v.must(v.Policy.SetToolEffect(ctx, &policyv1.SetToolEffectRequest{Ref: v.ref, Effect: catalogv1.Effect_EFFECT_READ}))
		}},
		"a quarantine": {want: apierr.ServerQuarantined, narrow: func(v visitor) {
			v.must(v.Policy.SetQuarantine(ctx, &policyv1.SetQuarantineRequest{ServerId: v.id, Quarantined: true, Reason: "incident"}))
		}},
		"a review": {want: apierr.ToolPendingReview, narrow: func(v visitor) {
			v.must(v.Policy.SetTrust(ctx, &policyv1.SetTrustRequest{ServerId: v.id, Trust: policyv1.Trust_TRUST_REVIEW}))
		}},
		"a removal": {want: apierr.NotGranted, narrow: func(v visitor) {
			v.must(v.Policy.RemoveServer(ctx, &policyv1.RemoveServerRequest{ServerId: v.id, AllowMissing: true}))
		}},
		"a revoked token":  {want: apierr.Unauthenticated, narrow: visitor.revokeToken},
		"an expired token": {want: apierr.Unauthenticated, narrow: visitor.expireToken},
		"a successor of the bot": {want: apierr.Unauthenticated, narrow: func(v visitor) {
			v.must(v.Policy.DeleteBot(ctx, &policyv1.DeleteBotRequest{Id: v.bot}))
			v.Bot(v.bot, v.ref)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, stack)
			w.settle()
			// A request mends its bot's snapshot, so each way has a bot of its own.
			visitors := map[string]visitor{}
			for way, ask := range ways {
				visitors[way] = w.newVisitor(c.throughProfile)
				require.Empty(t, ask(visitors[way]), way)
				require.Empty(t, ask(visitors[way]), way)
			}
			calls := w.mcp.Count("tools/call")
			for way, v := range visitors {
				records := v.ownCallRecords()
				c.narrow(v)
				got := ways[way](v)
				if c.want == apierr.Unauthenticated {
					assert.Equal(t, string(c.want), got, way)
					assert.Equal(t, records, v.ownCallRecords(), way)
				} else if got != unlisted {
					assert.Contains(t, got, string(c.want), way)
				}
			}
			assert.Equal(t, calls, w.mcp.Count("tools/call"))
		})
	}
}

func TestAnEndedTokenIsRefusedBeforeAnythingElse(t *testing.T) {
	t.Parallel()
	w := newWorld(t, rig.Start(t, rig.Options{Policies: 2, PolicyFlags: []string{"--max-arguments-bytes", "1KiB", "--slots", "2"}}))
	large := `{"text":"` + strings.Repeat("x", 2<<10) + `"}`
	posting := func(r wire) func(visitor) string {
		return func(v visitor) string {
			refusal, _ := v.overMCP(r)
			return refusal
		}
	}
	list := rpc("tools/list", "{}")
	// whileBusy asks while the bot holds all the slots that it may.
	whileBusy := func(ask func(visitor) string) func(visitor) string {
		return func(v visitor) string {
			defer v.occupy()()
			return ask(v)
		}
	}

	for name, ask := range map[string]func(visitor) string{
		"a call without a tool":   func(v visitor) string { return v.callTool(&policyv1.CallToolRequest{}) },
		"a call for another bot":  func(v visitor) string { return v.callTool(&policyv1.CallToolRequest{BotId: w.id, Tool: v.ref}) },
		"a call that is not JSON": func(v visitor) string { return v.callTool(&policyv1.CallToolRequest{Tool: v.ref, ArgumentsJson: "["}) },
		"a call that is too large": func(v visitor) string {
			return v.callTool(&policyv1.CallToolRequest{Tool: v.ref, ArgumentsJson: large})
		},
		"a call of no such tool":  func(v visitor) string { return v.callTool(&policyv1.CallToolRequest{Tool: "none/none"}) },
		"a stream without a tool": func(v visitor) string { return v.streamCall(&policyv1.StreamCallRequest{}) },
		"a check for another bot": func(v visitor) string { return v.check(&policyv1.CheckRequest{BotId: w.id, Ref: v.ref}) },
		"a check that is too large": func(v visitor) string {
			return v.check(&policyv1.CheckRequest{Ref: v.ref, ArgumentsJson: large})
		},
		"a bad page token":         func(v visitor) string { return v.listTools(&policyv1.ListToolsRequest{PageToken: "none"}) },
		"a post that is not JSON":  posting(wire{body: "{"}),
		"a post of another type":   posting(wire{body: list, headers: headers{"Content-Type": "text/plain"}}),
		"a post that accepts none": posting(wire{body: list, headers: headers{"Accept": "text/plain"}}),
		"a post without a name":    posting(wire{body: rpc("tools/call", "{}")}),
		"a bad cursor":             posting(wire{body: rpc("tools/list", `{"cursor":"none"}`)}),
		"a ping":                   posting(wire{body: rpc("ping", "{}")}),
		"a batch":                  posting(wire{body: "[" + list + "]"}),
		"a notification":           posting(wire{body: `{"jsonrpc":"2.0","method":"notifications/initialized"}`}),
		"a call with no room":      whileBusy(ways["CallTool"]),
		"a post with no room":      whileBusy(ways["tools/call"]),
	} {
		for end, endToken := range map[string]func(visitor){"revoked": visitor.revokeToken, "expired": visitor.expireToken} {
			v := w.newVisitor(false)
			require.Empty(t, ways["Check"](v))
			endToken(v)
			assert.Equal(t, string(apierr.Unauthenticated), ask(v), "%s, with a token that is %s", name, end)
			assert.Zero(t, v.ownCallRecords(), "%s, with a token that is %s", name, end)
		}
	}
}

// occupy has a runtime start a call for the bot, which stays at the server until release is called.
func (v visitor) occupy() (release func()) {
	gate := v.mcp.Hold("tools/call")
	call := rig.Go(func() (*policyv1.CallToolResponse, error) {
		return v.As(rig.RuntimeToken, 1).Call(v.bot, v.ref, "{}")
	})
	rig.Receive(v.t, gate.Arrived())
	return func() {
		gate.Release()
		v.must(call.Wait(v.t))
	}
}
