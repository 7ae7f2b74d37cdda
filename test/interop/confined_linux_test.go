//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func TestNpxRunsConfinedWithItsHomeAboveTheSecrets(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	data := filepath.Join(home, "data")
	files := filepath.Join(home, "files")
	require.NoError(t, os.Mkdir(data, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(home, ".npmrc"), []byte("offline=true\nupdate-notifier=false\n"), 0o600))
	require.NoError(t, os.Mkdir(files, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(files, "note.txt"), []byte(note), 0o600))
	s := rig.Start(t, rig.Options{
		CatalogFlags: []string{"--allow-command", "npx", "--secret-path", data},
		CatalogEnv:   []string{"HOME=" + home},
	})

	// npx finds the installed server from the catalog's working folder, which is this one.
	health := s.Register(&catalogv1.Server{Id: "files", Endpoint: &catalogv1.Server_Stdio{Stdio: &catalogv1.StdioEndpoint{
		Command: "npx",
		Args:    []string{"--offline", "@modelcontextprotocol/server-filesystem", files, "/proc"},
	}}}).GetHealth()
	require.Equal(t, catalogv1.HealthState_HEALTH_STATE_HEALTHY, health.GetState(), health.GetMessage())
	s.Bot("reader", "files/read_text_file")
	read := func(path string) string {
		result, err := s.Call("reader", "files/read_text_file", fmt.Sprintf(`{"path": %q}`, path))
		require.NoError(t, err)
		return result.GetText()
	}

	assert.Equal(t, note, read(filepath.Join(files, "note.txt")))
	assert.Contains(t, read("/proc/version"), "Linux")
	proc := fmt.Sprint("/proc/", s.Catalogs[0].PID())
	for _, path := range []string{proc + "/cmdline", proc + "/environ", proc + "/root" + s.KeyFile} {
		assert.Contains(t, read(path), "EACCES", path)
	}
}
