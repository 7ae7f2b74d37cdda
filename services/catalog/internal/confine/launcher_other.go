//go:build !linux

package confine

import "os/exec"

// RunLauncher does nothing, since only Linux confines processes.
func RunLauncher() {}

func confine(*exec.Cmd, secrets) (cleanUp func(), err error) { return func() {}, nil }
