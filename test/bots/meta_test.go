package bots

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/pkg/client"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

const traceParent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

// lastMeta returns the _meta of the last call that the server got, less toolcrib's progress token.
func (w world) lastMeta() string {
	w.t.Helper()
	calls := w.mcp.Requests("tools/call")
	require.NotEmpty(w.t, calls)
	var params struct {
		Meta map[string]json.RawMessage `json:"_meta"`
	}
	require.NoError(w.t, json.Unmarshal(calls[len(calls)-1].Params, &params))
	assert.NotEqual(w.t, `"mine"`, string(params.Meta["progressToken"]))
	delete(params.Meta, "progressToken")
	meta, err := json.Marshal(params.Meta)
	require.NoError(w.t, err)
	return string(meta)
}

func TestMetaReachesAServerThatListsIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, rig.Start(t, rig.Options{}))
	const (
		trace  = `"baggage":"k=v","traceparent":"` + traceParent + `","tracestate":"a=b"`
		thread = `"example.com/thread":"t1"`
		meta   = `{` + trace + `,` + thread + `,"example.com/user":"root","progressToken":"mine"}`
	)
	w.ask(wire{body: w.callOf(`,"_meta":` + meta)})
	assert.JSONEq(t, `{`+trace+`}`, w.lastMeta())

	w.must(w.Catalog.UpdateServer(t.Context(), &catalogv1.UpdateServerRequest{
		Server:     &catalogv1.Server{Id: w.id, ForwardMeta: []string{"example.com/thread"}},
		UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"forward_meta"}},
	}))
	w.ask(wire{body: w.callOf(`,"_meta":` + meta)})
	assert.JSONEq(t, `{`+trace+`,`+thread+`}`, w.lastMeta())

	w.ask(wire{body: w.callOf(""), headers: headers{"Traceparent": traceParent}})
	assert.JSONEq(t, `{"traceparent":"`+traceParent+`"}`, w.lastMeta())

	bot, err := client.Dial(w.Policies[0].Address, client.Options{Token: w.token})
	require.NoError(t, err)
	defer bot.Close()
	for _, progress := range []func(*catalogv1.Progress){nil, func(*catalogv1.Progress) {}} {
		w.must(bot.Call(t.Context(), client.Call{Tool: w.id + "/a", Meta: meta, Progress: progress}))
		assert.JSONEq(t, `{`+trace+`,`+thread+`}`, w.lastMeta())
	}
}

func TestMetaIsCheckedAndIsNoPartOfARequestID(t *testing.T) {
	t.Parallel()
	w := newWorld(t, rig.Start(t, rig.Options{}))
	call := func(meta string) error {
		_, err := w.Runtime.CallTool(t.Context(), &policyv1.CallToolRequest{
			BotId:     w.id,
			Tool:      w.id + "/a",
			RequestId: "once",
			MetaJson:  meta,
		})
		return err
	}
	for _, meta := range []string{`[]`, `{"k":1,"k":2}`, `{} {}`, `{"k":"\ud800"}`} {
		rig.Refused(t, call(meta), apierr.InvalidArgument)
	}
	rig.Refused(t, call(`{"k":"`+strings.Repeat("x", 64<<10)+`"}`), apierr.TooLarge)
	rig.Refused(t, call(`{"k":`+strings.Repeat("[", 200)+strings.Repeat("]", 200)+`}`), apierr.TooLarge)

	require.NoError(t, call(`{"traceparent":"`+traceParent+`"}`))
	rig.Refused(t, call(`{"tracestate":"a=b"}`), apierr.DuplicateCall)
	assert.Equal(t, 1, w.mcp.Count("tools/call"))
}
