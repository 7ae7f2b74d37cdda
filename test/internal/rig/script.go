package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/pkg/mcptest"
)

// Script writes a stdio server with this name, and returns its path. It relays to
// mcp, unless one of the shell commands in checks fails, so a test can see which
// arguments and environment it was given.
func Script(t testing.TB, name, checks string, mcp *mcptest.Server) string {
	t.Helper()
	relay := OverStdio(t, "", mcp).GetStdio()
	script := fmt.Sprintf("#!/bin/sh\nset -e\n%s\n", checks)
	for variable, value := range relay.GetEnv() {
		script += fmt.Sprintf("export %s='%s'\n", variable, value)
	}
	script += fmt.Sprintf("exec '%s'\n", relay.GetCommand())
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(script), 0o700)) //nolint:gosec // It is a program.
	return path
}
