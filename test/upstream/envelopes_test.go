package upstream

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/internal/apierr"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func TestASlightlyOffEnvelopeIsAccepted(t *testing.T) {
	t.Parallel()
	stack := rig.Start(t, rig.Options{})
	for name, c := range map[string]struct {
		form string
		ways []string
	}{
		"string-id":  {`{"jsonrpc":"2.0","id":"$ID","result":$RESULT}`, handmadeWays},
		"float-id":   {`{"jsonrpc":"2.0","id":$ID.0,"result":$RESULT}`, handmadeWays},
		"no-version": {`{"id":$ID,"result":$RESULT}`, handmadeWays},
		"null-error": {`{"jsonrpc":"2.0","id":$ID,"error":null,"result":$RESULT}`, handmadeWays},
		"batch":      {`[{"jsonrpc":"2.0","id":$ID,"result":$RESULT}]`, handmadeWays},
		"all":        {` [ {"result":$RESULT, "error":null, "id":"$ID", "jsonrpc":"2.0"} ] `, handmadeWays},
		"no-id":      {`{"jsonrpc":"2.0","result":$RESULT}`, postedWays},
		"null-id":    {`{"jsonrpc":"2.0","id":null,"result":$RESULT}`, postedWays},
	} {
		eachWay(t, stack, c.ways, name, func(t *testing.T, s *rig.Stack, id string) {
			h := &handmade{answer: func(x turn) { x.sendAs(c.form) }}
			h.serve(t, s, id)
			assert.Equal(t, "ran", s.Text(id, id+"/run", ""))
			assert.EqualValues(t, 1, h.calls.Load())
		})
	}
}

func TestAnErrorInASlightlyOffEnvelopeReachesTheCaller(t *testing.T) {
	t.Parallel()
	stack := rig.Start(t, rig.Options{})
	const problem = `"error":{"code":-32602,"message":"city is required"}`
	for name, c := range map[string]struct {
		form   string
		status int
		ways   []string
	}{
		"null-result": {`{"jsonrpc":"2.0","id":$ID,"result":null,` + problem + `}`, 0, handmadeWays},
		"string-id":   {`{"jsonrpc":"2.0","id":"$ID",` + problem + `}`, 0, handmadeWays},
		"batch":       {`[{"jsonrpc":"2.0","id":$ID,` + problem + `}]`, 0, handmadeWays},
		"no-version":  {`{"id":$ID,` + problem + `}`, 0, append([]string{"sse"}, postedWays...)},
		"null-id":     {`{"jsonrpc":"2.0","id":null,` + problem + `}`, 0, handmadeWays},
		"null-id-own": {`{"error":{"message":"city is required","code":-32000},"id":null,"jsonrpc":"2.0"}`, 0, handmadeWays},
		"null-id-400": {`{"jsonrpc":"2.0","id":null,` + problem + `}`, 400, postedWays},
		"invalid-400": {`{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"city is required"}}`, 400, postedWays},
	} {
		eachWay(t, stack, c.ways, name, func(t *testing.T, s *rig.Stack, id string) {
			h := &handmade{answer: only("tools/call", func(x turn) {
				if c.status != 0 {
					x.status(c.status)
				}
				x.sendAs(c.form)
			})}
			h.serve(t, s, id)
			resp, err := s.Call(id, id+"/run", "")
			require.NoError(t, err)
			assert.True(t, resp.GetIsError())
			assert.Contains(t, resp.GetText(), "city is required")
			assert.EqualValues(t, 1, h.calls.Load())
		})
	}
}

func TestAnotherRequestsAnswerIsRefused(t *testing.T) {
	t.Parallel()
	stack := rig.Start(t, rig.Options{})
	for name, wrongID := range map[string]string{"number": "$ID999", "string": `"$ID999"`, "fraction": "$ID.5", "word": `"x$ID"`} {
		wrong := `{"jsonrpc":"2.0","id":` + wrongID + `,"result":{"content":[{"type":"text","text":"wrong"}]}}`
		eachWay(t, stack, postedWays, name, func(t *testing.T, s *rig.Stack, id string) {
			h := &handmade{answer: only("tools/call", func(x turn) { x.sendAs(wrong) })}
			h.serve(t, s, id)
			_, err := s.Call(id, id+"/run", "")
			rig.Refused(t, err, apierr.CallOutcomeUnknown)
			assert.EqualValues(t, 1, h.calls.Load())
		})
		eachWay(t, stack, sharedWays, name, func(t *testing.T, s *rig.Stack, id string) {
			h := &handmade{answer: only("tools/call", func(x turn) {
				x.sendAs(wrong)
				x.succeed(x.result)
			})}
			h.serve(t, s, id)
			assert.Equal(t, "ran", s.Text(id, id+"/run", ""))
		})
	}
}

func TestAnErrorWithNoIDIsGivenToNeitherOfTwoCalls(t *testing.T) {
	t.Parallel()
	eachWay(t, rig.Start(t, rig.Options{}), sharedWays, "two", func(t *testing.T, s *rig.Stack, id string) {
		arrived := make(chan turn, 2)
		h := &handmade{answer: only("tools/call", func(x turn) { arrived <- x })}
		h.serve(t, s, id)
		var calls []*rig.Pending[*policyv1.CallToolResponse]
		var turns []turn
		for range 2 {
			calls = append(calls, rig.Go(func() (*policyv1.CallToolResponse, error) { return s.Call(id, id+"/run", "") }))
			turns = append(turns, rig.Receive(t, arrived))
		}

		turns[0].send(`{"jsonrpc":"2.0","id":null,"error":{"code":-32602,"message":"city is required"}}`)
		for i, call := range calls {
			turns[i].succeed(turns[i].result)
			resp, err := call.Wait(t)
			require.NoError(t, err)
			assert.Equal(t, "ran", resp.GetText())
		}
	})
}

func TestAResponseIsReadAfterNoiseOnItsLine(t *testing.T) {
	t.Parallel()
	stack := rig.Start(t, rig.Options{})
	const response = `{"jsonrpc":"2.0","id":$ID,"result":$RESULT}`
	for name, form := range map[string]string{
		"words":      "Loading model..." + response,
		"braces":     "config {debug: true} {" + response,
		"quote":      `opening "data {` + response,
		"json":       `{"level":"info","id":$ID}` + response,
		"bar":        "\r 10% [=>  ]\r100% [====]\r" + response,
		"colour":     "\x1b[32mready\x1b[0m\xff" + response,
		"long":       strings.Repeat("{.", 50_000) + response,
		"other-keys": `working: {"result":$RESULT,"id":$ID,"jsonrpc":"2.0"}`,
		// Without "jsonrpc", only a result that is an object tells a response from a log line.
		"log-lines": `{"id":$ID,"result":"ok"}` + "\n" + `{"id":$ID,"error":{"code":1,"message":"retrying"}}` + "\n" + response,
	} {
		eachWay(t, stack, []string{"stdio"}, name, func(t *testing.T, s *rig.Stack, id string) {
			h := &handmade{answer: func(x turn) { x.sendAs(form) }}
			h.serve(t, s, id)
			assert.Equal(t, "ran", s.Text(id, id+"/run", ""))
		})
	}
}
