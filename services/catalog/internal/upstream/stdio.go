package upstream

import (
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"

	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/services/catalog/internal/confine"
)

// exitGrace is how long a process gets to go, after EOF and after SIGTERM.
const exitGrace = time.Second

// process is a stdio server and everything that it starts.
type process struct {
	cmd    *exec.Cmd
	stdout *os.File
	stdin  *stdinQueue
	stderr tail
	exited chan struct{}
}

func (d *dialer) openStdio(context.Context) (*session, *Failure) {
	p, err := startProcess(d.opts.Rules, d.target.Stdio)
	if err != nil {
		return nil, fail(failProcess, "cannot start the process: %v", err)
	}
	s := d.newSession()
	s.stop = sync.OnceFunc(p.stop)
	// The session ends with stdout, not with the process, so that a last
	// response is still delivered.
	output := io.MultiReader(p.stdout, onEOF(func() {
		if s.life.Err() != nil {
			return
		}
		f := p.fate()
		s.end(f)
		slog.Warn("a stdio server ended", "server", d.target.ID, "cause", f.Message, "stderr", clean.Text(p.stderr.redacted(s.redact)))
	}))
	s.attach(transport.NewIO(s.filterLines(output, skipNoise), p.stdin, nil))
	if err := s.transport.Start(s.life); err != nil {
		s.close()
		return nil, Classify(err)
	}
	return s, nil
}

func startProcess(rules confine.Rules, target *Stdio) (*process, error) {
	cmd, cleanUp, err := rules.Command(confine.Process{
		Command: target.Command,
		Args:    target.Args,
		Env:     target.Env,
		Dir:     target.Dir,
	})
	if err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, exited: make(chan struct{})}
	cmd.Stderr = &p.stderr
	cmd.WaitDelay = exitGrace / 4
	cmd.SysProcAttr = ownGroup()

	// Not StdoutPipe, which Wait closes with output still unread.
	stdout, childOut, err := os.Pipe()
	if err != nil {
		cleanUp()
		return nil, err
	}
	defer childOut.Close()
	p.stdout, p.cmd.Stdout = stdout, childOut
	stdin, err := p.cmd.StdinPipe()
	if err == nil {
		err = p.cmd.Start()
	}
	if err != nil {
		_ = stdout.Close()
		cleanUp()
		return nil, err
	}
	p.stdin = newStdinQueue(stdin)
	go func() {
		_ = p.cmd.Wait() // ProcessState has the outcome.
		killGroup(p.cmd.Process)
		cleanUp()
		close(p.exited)
	}()
	return p, nil
}

func (p *process) fate() *Failure {
	if !p.waitExit() {
		return fail(failProcess, "the process closed its output")
	}
	return fail(failProcess, "the process ended with %s; the catalog's log has the end of its stderr", p.cmd.ProcessState)
}

func (p *process) waitExit() bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(exitGrace):
		return false
	}
}

func (p *process) stop() {
	_ = p.stdin.Close()
	if !p.waitExit() {
		terminateGroup(p.cmd.Process)
		if !p.waitExit() {
			killGroup(p.cmd.Process)
			<-p.exited
		}
	}
	_ = p.stdout.Close()
}
