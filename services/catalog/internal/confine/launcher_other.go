//go:build !linux

package confine

import "os/exec"

// runLauncher does nothing, since only Linux confines processes.
func runLauncher() {}

func confine(*exec.Cmd, secrets) (cleanUp func(), err error) { return func() {}, nil }
