package credentials

import (
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/internal/apierr"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func TestKeyRotation(t *testing.T) {
	t.Parallel()
	stack := start(t)
	// Every family of sealed value: a header, credentials, a registered client and a waiting flow.
	static, f := echoing(t, stack, 0), connected(t, stack, perUser)
	f.connect("ann", "ann")
	waiting := f.begin("bob", "bob")

	oldKey, err := os.ReadFile(stack.KeyFile)
	require.NoError(t, err)
	newKey := rig.NewKey()
	useKeys := func(keys string) {
		require.NoError(t, os.WriteFile(stack.KeyFile, []byte(keys), 0o600))
		for replica, p := range stack.Catalogs {
			reloads, client := strings.Count(p.Log(), "reloaded"), stack.As(rig.AdminToken, replica)
			rig.Eventually(t, "the keys to be read", func() bool {
				// A change that changes nothing, but needs the keys.
				_, _ = client.Catalog.UpdateServer(t.Context(), &catalogv1.UpdateServerRequest{Server: &catalogv1.Server{Id: f.id}})
				return strings.Count(p.Log(), "reloaded") > reloads
			})
		}
	}
	catalog := func(keys string, args ...string) (string, error) {
		args = append(args, "--database-url", stack.CatalogDB.URL, "--sealing-key-file", rig.WriteFile(t, keys))
		out, err := exec.CommandContext(t.Context(), rig.Binary("catalog"), args...).CombinedOutput()
		return string(out), err
	}
	sealed := func() (all string) {
		require.NoError(t, stack.CatalogDB.Pool.QueryRow(t.Context(), `SELECT string_agg(s, ' ' ORDER BY s)
			FROM (SELECT secret AS s FROM credentials UNION SELECT endpoint::text FROM servers) sealed`).Scan(&all))
		return all
	}

	before := sealed()
	for _, args := range [][]string{{"reseal"}, {"--listen", rig.FreeAddress(t), "--principals-file", stack.PrincipalsFile}} {
		out, err := catalog(newKey, args...)
		require.Error(t, err)
		assert.Regexp(t, "--sealing-key-file: it lacks the key [0-9a-f]{12}, which sealed 5 stored secrets", out)
	}
	useKeys(newKey)
	f.age("ann", "1 day")
	_, err = f.call("ann")
	rig.Refused(t, err, apierr.SealingKeyMissing)
	assert.Equal(t, before, sealed())

	useKeys(newKey + string(oldKey))
	etag := static.Server(static.id).GetEtag()
	resealing := rig.Go(func() (string, error) { return catalog(newKey+string(oldKey), "reseal") })
	for !resealing.Done() {
		assert.Equal(t, "Basic settings|", static.whoami(""))
	}
	out, err := resealing.Wait(t)
	require.NoError(t, err, out)
	assert.Contains(t, out, "Re-sealed 5 secrets")
	assert.Equal(t, etag, static.Server(static.id).GetEtag())

	useKeys(newKey)
	for _, p := range stack.Catalogs {
		p.Stop()
		p.Start()
	}
	status, page := f.finish(waiting)
	require.Equal(t, http.StatusOK, status, page)
	f.connect("cy", "cy")
	rig.Eventually(t, "policy to reconnect", func() bool { _, err := f.call("cy"); return err == nil })
	assert.Equal(t, []string{"ann", "bob", "Basic settings|"}, []string{f.whoami("ann"), f.whoami("bob"), static.whoami("")})
}
