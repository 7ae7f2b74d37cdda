package upstream

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/pkg/mcptest"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func TestAResultTooDeepToParseIsNamed(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, rig.Options{})
	tools := func(notify bool) []mcptest.Tool {
		return append(rig.Tools("flat"), mcptest.Tool{Name: "deep", Handler: func(_ context.Context, r *mcptest.Request) mcptest.Reply {
			if notify {
				r.Progress(1, "")
			}
			return mcptest.Result(`{"a":` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + "}")
		}})
	}
	s.Register(rig.OverHTTP(t, "json", rig.NewMCP(t, mcptest.Options{Tools: tools(false)})))
	s.Register(rig.OverHTTP(t, "events", rig.NewMCP(t, mcptest.Options{Tools: tools(true)})))
	s.Register(rig.OverHTTP(t, "sse", rig.NewMCP(t, mcptest.Options{Tools: tools(false), SSE: true})))
	s.Register(rig.OverStdio(t, "stdio", rig.NewMCP(t, mcptest.Options{Tools: tools(false)})))
	for _, id := range []string{"json", "events", "sse", "stdio"} {
		s.Bot(id, id+"/*")
		_, err := s.Call(id, id+"/deep", "")
		assert.Contains(t, rig.Refused(t, err, apierr.ResultTooLarge).Message, "--max-json-depth", id)
		assert.Equal(t, "{}", s.Text(id, id+"/flat", ""))
	}
}
