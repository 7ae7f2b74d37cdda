package catalog

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func TestOnlyListedMetaReachesAServer(t *testing.T) {
	t.Parallel()
	w := start(t, rig.Options{CatalogFlags: patient()})
	mcp := w.add("meta", func(s *catalogv1.Server) { s.ForwardMeta = []string{"tenant"} }, "tool")
	peer := catalogv1.NewPeerServiceClient(w.Catalogs[0].Dial(rig.PeerToken))
	_, err := peer.InvokeTool(t.Context(), &catalogv1.InvokeToolRequest{
		ServerUid:     w.Server("meta").GetUid(),
		Name:          "tool",
		Digest:        w.CatalogTools("meta")[0].GetDigest(),
		ArgumentsJson: "{}",
		BotUid:        "bot",
		MetaJson:      `{"tenant":9007199254740993,"baggage":"a=b","role":"admin"}`,
	})
	require.NoError(t, err)

	var params struct {
		Meta map[string]json.RawMessage `json:"_meta"`
	}
	require.NoError(t, json.Unmarshal(mcp.Requests("tools/call")[0].Params, &params))
	assert.Equal(t, "9007199254740993", string(params.Meta["tenant"]))
	assert.Equal(t, `"a=b"`, string(params.Meta["baggage"]))
	assert.NotContains(t, params.Meta, "role")
}
