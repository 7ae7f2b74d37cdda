//go:build unix && !linux

package confine

import (
	"os"
	"syscall"
)

// Only Linux lets the supervisor adopt orphans. Elsewhere it reaches the server's
// process group alone.

func ownProgram() (string, error) { return os.Executable() }

func serverAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func adoptOrphans() error { return nil }

func children() []int { return nil }
