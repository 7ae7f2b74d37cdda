//go:build stack

package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/toolcrib/toolcrib/pkg/mcptest"
)

// pidDirVariable makes the test binary a stdio MCP server, which records its
// process id as the name of a file in that folder.
const pidDirVariable = "STDIO_SERVER_PID_DIR"

// binDir holds the installed programs. Its name needs quoting.
var binDir string

func TestMain(m *testing.M) {
	if dir := os.Getenv(pidDirVariable); dir != "" {
		serveStdio(dir)
		return
	}
	if signal.Ignored(syscall.SIGHUP) {
		// Under nohup, children would ignore it too. They do not inherit a handler.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	prefix, err := os.MkdirTemp("", "toolcrib's prefix ")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(prefix)
	if err := install(prefix); err != nil {
		log.Panic(err)
	}
	m.Run()
}

// install puts the programs away from the checkout, with grpcurl where "make run" has it.
func install(prefix string) error {
	root, err := filepath.Abs("../../../..")
	if err != nil {
		return err
	}
	if out, err := exec.CommandContext(context.Background(), "make", "-C", root, "install", "PREFIX="+prefix).CombinedOutput(); err != nil {
		return fmt.Errorf("make install: %w\n%s", err, out)
	}
	binDir = filepath.Join(prefix, "bin")
	return os.Symlink(filepath.Join(root, "bin", "tools"), filepath.Join(binDir, "tools"))
}

// serveStdio outlasts its input, so that only being stopped ends it in time.
func serveStdio(pidDir string) {
	if err := os.WriteFile(filepath.Join(pidDir, strconv.Itoa(os.Getpid())), nil, 0o600); err != nil {
		log.Fatal(err)
	}
	server := mcptest.New(mcptest.Options{Tools: []mcptest.Tool{{Name: "echo"}}})
	_ = server.ServeStdio(context.Background(), os.Stdin, os.Stdout)
	time.Sleep(3 * patience)
}
