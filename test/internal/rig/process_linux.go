package rig

import "syscall"

// diesWithUs leaves nothing running after a test binary that panics or times out.
func diesWithUs() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
