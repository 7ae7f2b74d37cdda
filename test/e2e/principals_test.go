package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/auth"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func listServers(t *testing.T, c *rig.Client) error {
	_, err := c.Catalog.ListServers(t.Context(), &catalogv1.ListServersRequest{})
	return err
}

func TestATokenTakenOutOfThePrincipalsFileStopsWorking(t *testing.T) {
	t.Parallel()
	leaked := auth.HashToken(rig.ViewerToken)
	without := strings.Replace(rig.Principals(), leaked, "", 1)
	for name, c := range map[string]struct {
		text       string
		removeFile bool
		othersStay bool
	}{
		"an empty list is left":   {text: without, othersStay: true},
		"another entry is wrong":  {text: without + "  - {name: x, role: admin, token_sha256: tcp_PASTED}\n", othersStay: true},
		"the file does not parse": {text: without + "  - [broken", othersStay: true},
		"it is in a comment":      {text: without + "  - [broken # " + leaked, othersStay: true},
		"no entry is usable":      {text: "principals: [{name: viewer, role: viewer, token_sha256: []}]"},
		"the file is empty":       {},
		"the file is gone":        {removeFile: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := rig.Start(t, rig.Options{NoPolicy: true, Metrics: true})
			catalog := s.Catalogs[0]
			viewer := s.As(rig.ViewerToken, 0)
			require.NoError(t, listServers(t, viewer))

			if c.removeFile {
				require.NoError(t, os.Remove(s.PrincipalsFile))
			} else {
				require.NoError(t, os.WriteFile(s.PrincipalsFile, []byte(c.text), 0o600))
			}
			catalog.AwaitLog(`"level":"ERROR".*principals file`)
			rig.Refused(t, listServers(t, viewer), apierr.Unauthenticated)
			assert.Equal(t, c.othersStay, listServers(t, s.Client) == nil)
			assert.Positive(t, catalog.Gauge("toolcrib_principals_problems"))
			assert.NotContains(t, catalog.Log(), "PASTED")

			require.NoError(t, os.WriteFile(s.PrincipalsFile, []byte(rig.Principals()), 0o600))
			rig.Eventually(t, "the mended file", func() bool { return listServers(t, viewer) == nil })
			assert.Zero(t, catalog.Gauge("toolcrib_principals_problems"))
		})
	}
}

func TestAWrongPrincipalDoesNotStopStartUp(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, rig.Options{NoPolicy: true, Metrics: true})
	s.Catalogs[0].Stop()
	wrong := fmt.Sprintf("  - {name: typo, role: admin, token_sha256: [%s], expires: never}\n", auth.HashToken("typo"))
	require.NoError(t, os.WriteFile(s.PrincipalsFile, []byte(rig.Principals()+wrong), 0o600))
	s.Catalogs[0].Start()

	require.NoError(t, listServers(t, s.Client))
	rig.Refused(t, listServers(t, s.As("typo", 0)), apierr.Unauthenticated)
	assert.Contains(t, s.Catalogs[0].Log(), "on line 6")
	assert.Equal(t, 1, s.Catalogs[0].Gauge("toolcrib_principals_problems"))
}
