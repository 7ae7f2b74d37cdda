package policy

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/toolcrib/toolcrib/internal/apierr"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

// keepAsking repeats a check, so that there are shared reads under way which a
// later call could wrongly join.
func (s *scene) keepAsking(as *rig.Client) (stop func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	var askers sync.WaitGroup
	for range 2 {
		askers.Go(func() {
			for ctx.Err() == nil {
				_, _ = as.Runtime.Check(ctx, &policyv1.CheckRequest{Ref: s.read})
			}
		})
	}
	return func() {
		cancel()
		askers.Wait()
	}
}

func TestCurrentDecisions(t *testing.T) {
	t.Parallel()
	stack := start(t, rig.Options{})
	for name, change := range map[string]struct {
		apply  func(s *scene, tokenID string)
		reason apierr.Reason
	}{
		"revoke":     {func(s *scene, _ string) { s.revoke(s.read) }, apierr.NotGranted},
		"block":      {func(s *scene, _ string) { s.block(s.read) }, apierr.ToolBlocked},
		"quarantine": {func(s *scene, _ string) { s.quarantine(true) }, apierr.ServerQuarantined},
		"review":     {func(s *scene, _ string) { s.trust(trustReview, false) }, apierr.ToolPendingReview},
		"suspension": {func(s *scene, _ string) { s.suspend(true) }, apierr.BotDisabled},
		"removal":    {func(s *scene, _ string) { must(s.Remove(s.server))(s.t) }, apierr.NotGranted},
		"token revocation": {func(s *scene, id string) {
			must(s.Policy.RevokeBotToken(s.t.Context(), &policyv1.RevokeBotTokenRequest{TokenId: id}))(s.t)
		}, apierr.Unauthenticated},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, stack)
			s.grant(s.read)
			token := s.BotToken(s.bot)
			onSecond := s.As(token.GetToken(), 1)
			defer s.keepAsking(onSecond)()
			assert.Equal(t, "{}", onSecond.Text("", s.read, ""))
			change.apply(s, token.GetTokenId())
			rig.Refused(t, errOf(onSecond.Call("", s.read, "")), change.reason)
			assert.Equal(t, 1, s.mcp.Count("tools/call"))
		})
	}
}
