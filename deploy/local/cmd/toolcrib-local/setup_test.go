package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/toolcrib/toolcrib/pkg/mcptest"
)

// pidDirVariable makes the test binary a stdio MCP server, which records its
// process id as the name of a file in that folder.
const pidDirVariable = "STDIO_SERVER_PID_DIR"

// binDir is laid out as "make run" lays out bin/. Its name needs quoting.
var binDir string

func TestMain(m *testing.M) {
	if dir := os.Getenv(pidDirVariable); dir != "" {
		serveStdio(dir)
		return
	}
	if err := build(); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// build gives the programs the race detector if this test has it. They are kept
// between runs, since linking takes longer than the tests.
func build() error {
	root, err := filepath.Abs("../../../..")
	if err != nil {
		return err
	}
	binDir = filepath.Join(root, "bin", "test local")
	args := []string{"build", "-C", root}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args, binDir = append(args, "-race"), binDir+"-race"
	}
	args = append(args, "-o", binDir+"/", "./services/catalog/cmd/...", "./services/policy/cmd/...", "./deploy/local/cmd/...")

	ctx := context.Background()
	grpcurl := exec.CommandContext(ctx, "go", "build", "-C", root+"/tools/grpcurl", "-o", binDir+"/tools/", "tool")
	grpcurl.Env = append(os.Environ(), "GOWORK=off", "CGO_ENABLED=0")
	for _, cmd := range []*exec.Cmd{exec.CommandContext(ctx, "go", args...), grpcurl} {
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", cmd, err, out)
		}
	}
	return nil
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
