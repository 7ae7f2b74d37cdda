package confine

import (
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"
)

// exitGrace is how long a process gets to go, after EOF and after SIGTERM.
const exitGrace = time.Second

// Child is a running stdio server and everything that it starts.
type Child struct {
	// Stdin and Stdout are the catalog's ends of plain pipes, which Stop closes.
	// Except on Windows, both take deadlines.
	Stdin  *os.File
	Stdout *os.File

	cmd      *exec.Cmd
	stderr   tail
	exited   chan struct{}
	stopOnce sync.Once
}

// Start checks a process and starts it. The caller must call Stop, even after the
// process has ended by itself.
//
// A program that calls Start must call RunLauncher first thing in main.
func (r Rules) Start(p Process) (*Child, error) {
	cmd, cleanUp, err := r.command(p)
	if err != nil {
		return nil, err
	}
	c := &Child{cmd: cmd, exited: make(chan struct{})}
	if err := c.start(); err != nil {
		c.closePipes()
		cleanUp()
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // ProcessState has the outcome.
		killGroup(cmd.Process)
		cleanUp()
		close(c.exited)
	}()
	return c, nil
}

// start does without StdoutPipe, which Wait closes with output still unread.
func (c *Child) start() error {
	childIn, stdin, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("making a pipe for its input: %w", err)
	}
	defer childIn.Close()
	c.Stdin = stdin

	stdout, childOut, err := os.Pipe()
	if err != nil {
		return fmt.Errorf("making a pipe for its output: %w", err)
	}
	defer childOut.Close()
	c.Stdout = stdout

	c.cmd.Stdin = childIn
	c.cmd.Stdout = childOut
	c.cmd.Stderr = &c.stderr
	c.cmd.WaitDelay = exitGrace / 4
	c.cmd.SysProcAttr = ownGroup()
	return c.cmd.Start()
}

// Fate says how the process ended, as in "ended with exit status 3". Call it once
// Stdout has ended. It waits a moment, and returns "" if the process still runs.
func (c *Child) Fate() string {
	if !c.waitExit() {
		return ""
	}
	return "ended with " + c.cmd.ProcessState.String()
}

// Stderr returns the last few KiB of the process's stderr, after mask has taken the
// secrets out of them.
func (c *Child) Stderr(mask func(string) string) string {
	return c.stderr.masked(mask)
}

// Stop closes the process's input, and then sends SIGTERM and SIGKILL if it must.
// It returns when the process and all that it started are gone. It may be called
// many times, from any goroutine.
func (c *Child) Stop() {
	c.stopOnce.Do(func() {
		defer c.closePipes()
		_ = c.Stdin.Close()
		if c.waitExit() {
			return
		}
		terminateGroup(c.cmd.Process)
		if c.waitExit() {
			return
		}
		killGroup(c.cmd.Process)
		<-c.exited
	})
}

func (c *Child) waitExit() bool {
	select {
	case <-c.exited:
		return true
	case <-time.After(exitGrace):
		return false
	}
}

// closePipes does no harm to a pipe that is closed, or that was never made.
func (c *Child) closePipes() {
	_ = c.Stdin.Close()
	_ = c.Stdout.Close()
}
