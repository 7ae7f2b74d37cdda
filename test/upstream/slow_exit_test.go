package upstream

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/toolcrib/toolcrib/pkg/mcptest"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func TestAProcessCountsUntilItIsGone(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, rig.Options{CatalogFlags: []string{"--max-processes", "2"}})
	mcp := rig.NewMCP(t, mcptest.Options{Tools: rig.Tools("echo")})
	var (
		mu      sync.Mutex
		running []rig.Child
		most    int
	)
	run := func(child rig.Child) {
		mu.Lock()
		running = slices.DeleteFunc(running, func(other rig.Child) bool { return !other.Running() })
		running = append(running, child)
		most = max(most, len(running))
		mu.Unlock()
		_ = mcp.ServeStdio(t.Context(), child, child)
	}
	for _, id := range []string{"a", "b", "c"} {
		requireHealthy(t, s.Register(rig.OverChildren(t, id, run)))
		s.Bot(id, id+"/*")
		s.Text(id, id+"/echo", "")
	}
	mu.Lock()
	defer mu.Unlock()
	assert.Equal(t, 2, most)
}
