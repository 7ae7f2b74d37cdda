package credentials

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func TestARedirectedSecretIsPrivate(t *testing.T) {
	t.Parallel()
	for _, line := range []string{
		`"$0" new-key > secret`,
		`echo old > secret; "$0" new-key >> secret`,
		`"$0" new-token ops admin 2> secret`,
	} {
		cmd := exec.CommandContext(t.Context(), "sh", "-c", "umask 022; "+line, rig.Binary("catalog"))
		cmd.Dir = t.TempDir()
		require.NoError(t, cmd.Run(), line)
		info, err := os.Stat(filepath.Join(cmd.Dir, "secret"))
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode(), line)
		assert.Greater(t, info.Size(), int64(16), line)
	}
}
