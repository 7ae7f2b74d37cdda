package confine

import (
	"os"
	"syscall"
)

// Windows has no signal for a group, so only the process itself is ended.

func ownGroup() *syscall.SysProcAttr { return nil }

func terminateGroup(p *os.Process) { _ = p.Kill() }

func killGroup(p *os.Process) { _ = p.Kill() }
