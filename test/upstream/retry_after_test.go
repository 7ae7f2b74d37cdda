package upstream

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

var overHTTP = []string{"streamable", "sse", "stateless"}

// busy stands before a server, and turns down one request with a Retry-After.
type busy struct {
	mcp        http.Handler
	status     int
	retryAfter string

	mu sync.Mutex
	// refuse is the method whose next request is turned down.
	refuse    string
	refusedAt time.Time
	// later holds how long after the refusal each handshake, listing and call came.
	later []time.Duration
}

func (b *busy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if b.admit(peek(r).Method) {
		b.mcp.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Retry-After", b.retryAfter)
	http.Error(w, "slow down", b.status)
}

func (b *busy) admit(method string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains([]string{"initialize", "server/discover", "tools/list", "tools/call"}, method) {
		return true
	}
	if method == b.refuse {
		b.refuse = ""
		b.refusedAt = time.Now()
		return false
	}
	if !b.refusedAt.IsZero() {
		b.later = append(b.later, time.Since(b.refusedAt))
	}
	return true
}

// serve registers the server with a bot, and has it refuse the next request for method.
func (b *busy) serve(t *testing.T, s *rig.Stack, id, method string) {
	t.Helper()
	b.mcp, _ = newServer(t, id, rig.Tools("pay")...)
	requireHealthy(t, s.Register(rig.OverHTTP(t, id, b)))
	s.Bot(id, id+"/*")
	s.Text(id, id+"/pay", "")

	b.mu.Lock()
	b.refuse = method
	b.mu.Unlock()
	var err error
	if method == "tools/list" {
		_, err = s.Refresh(id)
	} else {
		_, err = s.Call(id, id+"/pay", "")
	}
	require.Error(t, err)
}

func (b *busy) arrivals() []time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.later)
}

func TestRetryAfterKeepsLaterRequestsAway(t *testing.T) {
	t.Parallel()
	stack := rig.Start(t, rig.Options{})
	serve(t, stack, "streamable", rig.Tools("echo")...)
	inAnHour := time.Now().Add(time.Hour).UTC()
	for name, c := range map[string]struct {
		method     string
		status     int
		retryAfter string
	}{
		"429-seconds": {"tools/call", 429, "3600"},
		"503-seconds": {"tools/call", 503, "120"},
		"429-date":    {"tools/call", 429, inAnHour.Format(http.TimeFormat)},
		"503-date":    {"tools/call", 503, inAnHour.Format(time.ANSIC)},
		"429-huge":    {"tools/call", 429, "99999999999999999999"},
		"listing":     {"tools/list", 429, "3600"},
	} {
		eachWay(t, stack, overHTTP, name, func(t *testing.T, s *rig.Stack, id string) {
			server := &busy{status: c.status, retryAfter: c.retryAfter}
			server.serve(t, s, id, c.method)
			s.Bot(id+"-other", id+"/*")

			const saysWhen = `(?i)(retry|try again).*\d|\d.*(retry|try again)`
			for _, bot := range []string{id, id + "-other"} {
				_, err := s.Call(bot, id+"/pay", "")
				refusal := rig.Refused(t, err, apierr.UpstreamUnavailable)
				assert.Regexp(t, saysWhen, strings.ReplaceAll(refusal.Message, id, ""))
				assert.Equal(t, "not_run", finished(t, s, refusal.Metadata["call_id"]).GetOutcome())
			}
			_, err := s.Refresh(id)
			require.Error(t, err)
			assert.Empty(t, server.arrivals())
			assert.Equal(t, "{}", s.Text("streamable", "streamable/echo", ""), "another server is not held")
		})
	}
}

func awaitACall(t *testing.T, s *rig.Stack, id string) {
	t.Helper()
	rig.Eventually(t, "a call to work", func() bool {
		_, err := s.Call(id, id+"/pay", "")
		return err == nil
	})
}

func TestRetryAfterPasses(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		flags      []string
		retryAfter string
	}{
		"asked":  {[]string{"--max-retry-after", "1h"}, "1"},
		"capped": {[]string{"--max-retry-after", "1s"}, "86400"},
	} {
		eachWay(t, rig.Start(t, rig.Options{CatalogFlags: c.flags}), overHTTP, name, func(t *testing.T, s *rig.Stack, id string) {
			server := &busy{status: http.StatusTooManyRequests, retryAfter: c.retryAfter}
			server.serve(t, s, id, "tools/call")
			awaitACall(t, s, id)
			// A slow machine can only make the wait longer.
			assert.GreaterOrEqual(t, server.arrivals()[0], time.Second)
		})
	}
}

func TestARetryAfterThatAsksForNoWaitHoldsNothing(t *testing.T) {
	t.Parallel()
	stack := rig.Start(t, rig.Options{})
	for name, retryAfter := range map[string]string{"zero": "0", "negative": "-5", "word": "soon", "past": "Sun, 06 Nov 1994 08:49:37 GMT"} {
		eachWay(t, stack, []string{"streamable"}, name, func(t *testing.T, s *rig.Stack, id string) {
			server := &busy{status: http.StatusTooManyRequests, retryAfter: retryAfter}
			server.serve(t, s, id, "tools/call")
			assert.Equal(t, "{}", s.Text(id, id+"/pay", ""))
		})
	}
}
