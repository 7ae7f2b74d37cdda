//go:build chaos

package chaos

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/toolcrib/toolcrib/pkg/mcptest"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

// tool is the one that every version of the list has.
const tool = "work"

// server is an MCP server whose other tools keep changing, and which counts calls.
type server struct {
	*mcptest.Server
	// audited says whether the trail has a call's record, or fails if it cannot tell.
	audited func(id string) (bool, error)

	mu        sync.Mutex
	version   int
	served    map[string]bool
	runs      map[string]int
	unaudited map[string]bool
}

func newServer(t *testing.T, audited func(string) (bool, error)) *server {
	s := &server{audited: audited, served: map[string]bool{}, runs: map[string]int{}, unaudited: map[string]bool{}}
	s.Server = rig.NewMCP(t, mcptest.Options{Tools: []mcptest.Tool{{Name: tool, Handler: s.call}}})
	s.Intercept("tools/list", s.list)
	return s
}

// list has two pages. The cursor holds the version, so that they belong together.
func (s *server) list(_ context.Context, r *mcptest.Request, _ mcptest.Handler) mcptest.Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Cursor != nil {
		s.served[fmt.Sprintf("a%s b%[1]s", *r.Cursor)] = true
		return mcptest.Result(fmt.Sprintf(`{"tools": [{"name": "b%s"}]}`, *r.Cursor))
	}
	s.version++
	return mcptest.Result(fmt.Sprintf(`{"tools": [{"name": "a%d"}, {"name": %q}], "nextCursor": "%[1]d"}`, s.version, tool))
}

func (s *server) call(_ context.Context, r *mcptest.Request) mcptest.Reply {
	var args struct{ ID string }
	if err := json.Unmarshal(r.Arguments, &args); err != nil {
		return mcptest.ToolError(err.Error())
	}
	s.mu.Lock()
	s.runs[args.ID]++
	s.mu.Unlock()
	if found, err := s.audited(args.ID); err == nil && !found {
		s.mu.Lock()
		s.unaudited[args.ID] = true
		s.mu.Unlock()
	}
	if strings.HasSuffix(args.ID, "0") {
		r.Notify("notifications/tools/list_changed", "")
	}
	return mcptest.Text(args.ID)
}
