package upstream

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolcrib/toolcrib/internal/jsonv"
)

// lineFilter reads a stream that all of a session's requests share. It drops a
// line that is too long and fails the one request that it answers, where the
// transports would buffer it whole or end the session.
type lineFilter struct {
	session *session
	in      *bufio.Reader
	// see returns what to pass on of a line. An error from it ends the stream.
	see    func([]byte) ([]byte, error)
	unread []byte
	err    error
}

func (s *session) filterLines(in io.Reader, see func([]byte) ([]byte, error)) io.Reader {
	return &lineFilter{session: s, in: bufio.NewReaderSize(in, 16<<10), see: see}
}

func (f *lineFilter) Read(p []byte) (int, error) {
	for len(f.unread) == 0 {
		if f.err != nil {
			return 0, f.err
		}
		if f.unread, f.err = f.next(); len(f.unread) > 0 {
			if id, data := errorData(f.unread); data != nil {
				if x := f.session.exchange(id); x != nil {
					x.errorData.Store(data)
				}
			}
			var err error
			if f.unread, err = f.see(f.unread); err != nil {
				f.unread, f.err = nil, err
			}
		}
	}
	n := copy(p, f.unread)
	f.unread = f.unread[n:]
	return n, nil
}

// next returns the next line, or nil if it was dropped.
func (f *lineFilter) next() ([]byte, error) {
	var line []byte
	for {
		chunk, err := f.in.ReadSlice('\n')
		line = append(line, chunk...)
		if len(line) > smallMessage && len(line) > f.session.longestAwaited()+envelope {
			return nil, f.drop(line, err)
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if len(line) > parserDepth && jsonv.Depth(line) > parserDepth {
			f.failRequest(line, errTooDeep)
			return nil, err
		}
		if malformed(line) {
			f.failRequest(line, errMalformed)
		}
		return line, err
	}
}

var errMalformed = fail(failProtocol, "the server's answer is not valid JSON; NaN and Infinity are the usual cause")

// malformed reports whether a line is a whole message that the transport would
// drop, leaving its request to time out. An event can span several lines.
func malformed(line []byte) bool {
	data := payload(line)
	return !json.Valid(data) && bytes.Contains(data, []byte(`"jsonrpc"`)) && bytes.Count(data, []byte("{")) == bytes.Count(data, []byte("}")) &&
		jsonv.Value(data).Kind() == '{' && bytes.HasSuffix(bytes.TrimSpace(data), []byte("}"))
}

// failRequest fails the request that a whole line answers.
func (f *lineFilter) failRequest(line []byte, cause *Failure) {
	if x := cmp.Or(f.match(idAtStart, line[:min(edge, len(line))]), f.match(idAtEnd, line[max(0, len(line)-edge):])); x != nil {
		x.cancel(cause)
	}
}

// SDKs put a response's id either before its result or after it.
var (
	idAtStart = regexp.MustCompile(`^(?:data:)?\s*\{\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?"id"\s*:\s*(\d+)`)
	idAtEnd   = regexp.MustCompile(`"id"\s*:\s*(\d+)\s*(?:,\s*"jsonrpc"\s*:\s*"2\.0"\s*)?\}\s*$`)
	noIDYet   = regexp.MustCompile(`^(?:data:)?\s*\{\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?"(?:result|error)"`)
)

const edge = 128

func (f *lineFilter) drop(line []byte, err error) error {
	if head := line[:edge]; noIDYet.Match(head) {
		f.session.failOnlyRequest()
	} else {
		f.failMatch(idAtStart, head)
	}
	tail := append([]byte(nil), line[len(line)-edge:]...)
	for errors.Is(err, bufio.ErrBufferFull) {
		var chunk []byte
		chunk, err = f.in.ReadSlice('\n')
		tail = append(tail[max(0, len(tail)-edge):], chunk[max(0, len(chunk)-edge):]...)
	}
	f.failMatch(idAtEnd, tail)
	return err
}

func (f *lineFilter) failMatch(pattern *regexp.Regexp, text []byte) {
	if x := f.match(pattern, text); x != nil {
		x.cancel(x.tooLarge)
	}
}

// match returns the request whose id the pattern finds, or nil.
func (f *lineFilter) match(pattern *regexp.Regexp, text []byte) *exchange {
	match := pattern.FindSubmatch(text)
	if match == nil {
		return nil
	}
	id, _ := strconv.ParseInt(string(match[1]), 10, 64)
	return f.session.exchange(id)
}

func (s *session) longestAwaited() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	longest := 0
	for _, x := range s.pending {
		longest = max(longest, x.limit)
	}
	return longest
}

// failOnlyRequest spares a lone request the wait for the end of its response.
func (s *session) failOnlyRequest() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var waiting []*exchange
	for _, x := range s.pending {
		if x.method != mcp.MethodSubscriptionsListen {
			waiting = append(waiting, x)
		}
	}
	if len(waiting) == 1 {
		waiting[0].cancel(waiting[0].tooLarge)
	}
}
