package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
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
	lines := []string{"#!/bin/sh", "set -e", checks}
	for variable, value := range relay.GetEnv() {
		lines = append(lines, fmt.Sprintf("export %s='%s'", variable, value))
	}
	lines = append(lines, fmt.Sprintf("exec '%s'\n", relay.GetCommand()))
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o700))
	return path
}
