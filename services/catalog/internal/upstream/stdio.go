package upstream

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"

	"github.com/toolcrib/toolcrib/internal/clean"
)

// inherited is all that a process gets of the catalog's environment, which
// holds the database's password.
var inherited = []string{
	"PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR",
	"SYSTEMROOT", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "PATHEXT", "COMSPEC", "TEMP",
	"SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
}

// exitGrace is how long a process gets to go, after EOF and after SIGTERM.
const exitGrace = time.Second

// AllowsCommand reports whether stdio servers may run the command.
func (o Options) AllowsCommand(command string) bool { return slices.Contains(o.AllowCommand, command) }

// process is a stdio server and everything that it starts.
type process struct {
	cmd    *exec.Cmd
	stdout *os.File
	stdin  *stdinQueue
	stderr tail
	exited chan struct{}
}

func (d *dialer) openStdio(context.Context) (*session, *Failure) {
	if !d.opts.AllowsCommand(d.target.Stdio.Command) {
		return nil, fail(failProcess, "the command %q is not allowed; start the catalog with --allow-command for it", d.target.Stdio.Command)
	}
	p, err := startProcess(d.target.Stdio)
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

func startProcess(target *Stdio) (*process, error) {
	// Resolved here, so that neither the server's PATH nor its working_dir can
	// turn an allowed name into another program.
	path, err := exec.LookPath(target.Command)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(target.Dir); target.Dir != "" && (err != nil || !info.IsDir()) {
		return nil, errors.New("its working_dir is not a directory")
	}
	p := &process{cmd: exec.Command(path, target.Args...), exited: make(chan struct{})} //nolint:gosec,noctx // The operator allowed it; stop ends it.
	p.cmd.Dir, p.cmd.Stderr, p.cmd.WaitDelay, p.cmd.SysProcAttr = target.Dir, &p.stderr, exitGrace/4, ownGroup()
	p.cmd.Env = []string{}
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			p.cmd.Env = append(p.cmd.Env, name+"="+value)
		}
	}
	p.cmd.Env = append(p.cmd.Env, target.Env...)

	// Not StdoutPipe, which Wait closes with output still unread.
	stdout, childOut, err := os.Pipe()
	if err != nil {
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
		return nil, err
	}
	p.stdin = newStdinQueue(stdin)
	go func() {
		_ = p.cmd.Wait() // ProcessState has the outcome.
		killGroup(p.cmd.Process)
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
