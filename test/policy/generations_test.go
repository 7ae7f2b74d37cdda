package policy

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func TestDecisionsDoNotWaitForARemovalsCommit(t *testing.T) {
	t.Parallel()
	stack := start(t, rig.Options{})
	s := granted(t, stack)
	elsewhere := granted(t, stack)
	s.grant(elsewhere.read)
	s.allowed(elsewhere.read)

	// By its commit, the removal has moved and locked the generations of the server and the bot.
	defer s.PolicyDB.InjectAtCommit("UPDATE ON servers", fmt.Sprintf("NEW.uid = '%s'", s.uid), rig.Pause)()
	release := s.PolicyDB.Hold()
	removal := s.removeLater(s.Client)
	rig.Eventually(t, "the removal to reach its commit", func() bool {
		return s.PolicyDB.Int("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'") > 0
	})

	s.allowed(elsewhere.read)
	assert.Empty(t, s.check(kindMCP, elsewhere.read, ""))
	s.refused(s.read, apierr.NotGranted)
	assert.Equal(t, []string{elsewhere.read}, rig.Refs(s.other.BotTools(s.bot)))
	assert.True(t, elsewhere.revoke(elsewhere.read).GetRevoked())
	elsewhere.refused(elsewhere.read, apierr.NotGranted)

	// Had any of that waited, the removal would have failed at its lock time-out.
	release()
	must(removal.Wait(t))(t)
	s.bothGone(s.read)
}
