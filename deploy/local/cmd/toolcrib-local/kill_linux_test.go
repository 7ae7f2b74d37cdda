package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAKilledStackLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	site := newSite(t)
	local := site.start(t, "--no-demo")
	assert.JSONEq(t, "{}", local.paste(t, local.commands[0]), "no server is listed")
	children := site.pids(t, "postgres", "catalog-1", "policy-1")

	require.NoError(t, local.Stop(syscall.SIGKILL, patience))
	// Starting at once also shows that a successor waits for the orphans.
	local = site.start(t)
	for _, pid := range children {
		require.Eventually(t, func() bool { return exited(pid) }, patience, 20*time.Millisecond)
	}
	assert.Contains(t, local.rpc(t, "TOOLCRIB_POLICY", "RuntimeService/CallTool", callEcho), `"text": "hello"`)
}

// exited counts a zombie too, since a container's first process may not reap.
func exited(pid int) bool {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return err != nil || strings.Contains(string(status), "(zombie)")
}
