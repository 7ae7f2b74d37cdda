package confine

import "syscall"

// ownGroup also has the kernel kill the process if the catalog is killed.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
