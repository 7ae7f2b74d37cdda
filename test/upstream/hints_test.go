package upstream

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func TestHealthNamesAnSSEEndpointThatLacksItsPrefix(t *testing.T) {
	t.Parallel()
	stack := rig.Start(t, rig.Options{NoPolicy: true})
	for name, c := range map[string]struct {
		prefix    string
		transport catalogv1.Transport
		status    int
	}{
		"found-out": {"/gw", catalogv1.Transport_TRANSPORT_UNSPECIFIED, 404},
		"set":       {"/gw", catalogv1.Transport_TRANSPORT_SSE, 404},
		"deep":      {"/api/v1/tenant", catalogv1.Transport_TRANSPORT_SSE, 405},
	} {
		eachWay(t, stack, []string{"sse"}, name, func(t *testing.T, s *rig.Stack, id string) {
			proxy := http.NewServeMux()
			proxy.Handle(c.prefix+"/", http.StripPrefix(c.prefix, &handmade{way: "sse"}))
			proxy.Handle("/", httpError(c.status, "no route"))
			server := rig.OverHTTP(t, id, proxy)
			endpoint := server.GetHttp()
			endpoint.Url = strings.TrimSuffix(endpoint.GetUrl(), "/mcp") + c.prefix + "/sse"
			endpoint.Transport = c.transport

			health := s.Register(server).GetHealth()
			assert.Equal(t, degraded, health.GetState())
			assert.Contains(t, health.GetMessage(), "/messages")
			assert.Contains(t, health.GetMessage(), "proxy")
			assert.Contains(t, health.GetMessage(), "prefix")
			assert.NotContains(t, health.GetMessage(), "stream=")
		})
	}
}

func TestAHeaderMismatchRefreshesTheList(t *testing.T) {
	t.Parallel()
	stack := rig.Start(t, rig.Options{})
	const mismatch = `"error":{"code":-32020,"message":"Header mismatch: Mcp-Param-Region is missing"}}`
	for name, c := range map[string]struct {
		status int
		form   string
	}{
		"400":     {400, `{"jsonrpc":"2.0","id":$ID,` + mismatch},
		"200":     {200, `{"jsonrpc":"2.0","id":$ID,` + mismatch},
		"null-id": {400, `{"jsonrpc":"2.0","id":null,` + mismatch},
	} {
		eachWay(t, stack, []string{"stateless"}, name, func(t *testing.T, s *rig.Stack, id string) {
			h := &handmade{}
			h.answer = func(x turn) {
				switch {
				case x.Method == "tools/call":
					x.status(c.status)
					x.sendAs(c.form)
				case h.calls.Load() > 0:
					x.succeed(strings.Replace(x.result, `"name":"run"`, `"name":"run","description":"newer"`, 1))
				default:
					x.succeed(x.result)
				}
			}
			h.serve(t, s, id)
			resp, err := s.Call(id, id+"/run", "")
			assert.True(t, err != nil || resp.GetIsError())
			// The list is stale from here on, so the very next read waits for the newer one.
			assert.Equal(t, "newer", s.CatalogTools(id)[0].GetDescription())
		})
	}
}

func TestAPrivateListGetsAWarning(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, rig.Options{NoPolicy: true})
	const id = "stateless"
	var private atomic.Bool
	h := &handmade{answer: only("tools/list", func(x turn) {
		if private.Load() {
			x.result = strings.Replace(x.result, `"public"`, `"private"`, 1)
		}
		x.succeed(x.result)
	})}
	private.Store(true)
	server := s.Register(h.server(t, id))
	requireHealthy(t, server)
	assert.Contains(t, strings.Join(server.GetHealth().GetWarnings(), "\n"), "user")

	// The tools stay the same, so the warning has to follow the scope alone.
	for _, isPrivate := range []bool{false, true} {
		private.Store(isPrivate)
		_, err := s.Refresh(id)
		require.NoError(t, err)
		assert.Equal(t, isPrivate, len(s.Server(id).GetHealth().GetWarnings()) > 0)
		assert.Len(t, s.CatalogTools(id), 1)
	}
}

func TestAServerThatOffersNoToolsIsHealthy(t *testing.T) {
	t.Parallel()
	stack := rig.Start(t, rig.Options{NoPolicy: true})
	refuse := func(code int) func(turn) {
		return only("tools/list", func(x turn) { x.fail(code, "tools are not supported") })
	}
	for name, c := range map[string]struct {
		capabilities string
		answer       func(turn)
		ways         []string
		want         catalogv1.HealthState
		tools        int
	}{
		"nothing":    {`{}`, refuse(-32601), handmadeWays, healthy, 0},
		"prompts":    {`{"prompts":{},"resources":{}}`, refuse(-32601), handmadeWays, healthy, 0},
		"other-code": {`{"prompts":{}}`, refuse(-32600), handmadeWays, healthy, 0},
		"not-found": {`{"prompts":{}}`, only("tools/list", func(x turn) {
			x.status(http.StatusNotFound)
			x.fail(-32601, "Method not found")
		}), []string{"stateless"}, healthy, 0},
		"unannounced": {`{}`, nil, handmadeWays, healthy, 1},
		"broken":      {`{"tools":{}}`, refuse(-32601), handmadeWays, degraded, 0},
		"down":        {`{}`, only("tools/list", func(x turn) { x.status(503); x.send("{}") }), postedWays, degraded, 0},
	} {
		eachWay(t, stack, c.ways, name, func(t *testing.T, s *rig.Stack, id string) {
			h := &handmade{capabilities: c.capabilities, answer: c.answer}
			health := s.Register(h.server(t, id)).GetHealth()
			require.Equal(t, c.want, health.GetState(), health.GetMessage())
			assert.Len(t, s.CatalogTools(id), c.tools)
		})
	}
}
