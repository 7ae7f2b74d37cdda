package datadir

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

const (
	rotateBytes = 32 << 20
	tailBytes   = 8 << 10
	tailLines   = 15
)

// Log is a child's log file, open for one run of the child.
type Log struct {
	*os.File
	start int64
}

// OpenLog opens the named child's log for appending, first setting a large
// one aside.
func (d *Dir) OpenLog(name string) (*Log, error) {
	path := filepath.Join(d.LogDir(), name+".log")
	var start int64
	if info, err := os.Stat(path); err == nil {
		start = info.Size()
	}
	if start > rotateBytes {
		if err := os.Rename(path, path+".old"); err != nil {
			return nil, err
		}
		start = 0
	}
	f, err := os.OpenFile(filepath.Clean(path), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	return &Log{File: f, start: start}, nil
}

// Explain adds to err the last lines that this run wrote.
func (l *Log) Explain(err error) error {
	info, statErr := l.Stat()
	if statErr != nil || info.Size() <= l.start {
		return err
	}
	text, _ := io.ReadAll(io.NewSectionReader(l, max(l.start, info.Size()-tailBytes), tailBytes))
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	lines = lines[max(0, len(lines)-tailLines):]
	return fmt.Errorf("%w; %s ends:\n%s", err, l.Name(), strings.Join(lines, "\n"))
}
