package upstream

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/pkg/mcptest"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

// The shell has two names, so that one catalog can run it both ways.
var (
	shells     = map[string]string{"confined": "sh", "unconfined": "/bin/sh"}
	shellFlags = []string{"--allow-command", "sh", "--allow-command", "/bin/sh", "--unconfined-command", "/bin/sh"}
)

// inShell returns a server whose process is a script. "$SERVER" relays to mcp.
func inShell(t *testing.T, id, shell, script string, mcp *mcptest.Server) *catalogv1.Server {
	server := rig.OverStdio(t, id, mcp)
	stdio := server.GetStdio()
	stdio.Env["SERVER"] = stdio.GetCommand()
	stdio.Command = shell
	stdio.Args = []string{"script"}
	stdio.WorkingDir = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(stdio.GetWorkingDir(), "script"), []byte(script), 0o600))
	return server
}
