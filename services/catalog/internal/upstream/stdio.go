package upstream

import (
	"context"
	"io"
	"log/slog"
	"sync"

	"github.com/mark3labs/mcp-go/client/transport"

	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/services/catalog/internal/confine"
)

func (d *dialer) openStdio(context.Context) (*session, *Failure) {
	p, err := d.opts.Start(confine.Process{
		Command: d.target.Stdio.Command,
		Args:    d.target.Stdio.Args,
		Env:     d.target.Stdio.Env,
		Dir:     d.target.Stdio.Dir,
	})
	if err != nil {
		return nil, fail(failProcess, "cannot start the process: %v", err)
	}
	s := d.newSession()
	stdin := newStdinQueue(p.Stdin)
	s.stop = sync.OnceFunc(func() {
		_ = stdin.Close()
		p.Stop()
	})
	// The session ends with stdout, not with the process, so that a last
	// response is still delivered.
	output := io.MultiReader(p.Stdout, onEOF(func() {
		if s.life.Err() != nil {
			return
		}
		f := fail(failProcess, "the process closed its output")
		if fate := p.Fate(); fate != "" {
			f = fail(failProcess, "the process %s; the catalog's log has the end of its stderr", fate)
		}
		s.end(f)
		slog.Warn("a stdio server ended", "server", d.target.ID, "cause", f.Message, "stderr", clean.Text(p.Stderr(s.redact.Replace)))
	}))
	s.attach(transport.NewIO(s.filterLines(output, skipNoise), stdin, nil))
	if err := s.transport.Start(s.life); err != nil {
		s.close()
		return nil, Classify(err)
	}
	return s, nil
}
