package e2e

import (
	"testing"

	"github.com/toolcrib/toolcrib/internal/apierr"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func TestOnlyAnOutageReadsAsOne(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, rig.Options{})
	for fault, want := range map[string]apierr.Reason{
		"PERFORM no_such_column":          apierr.Internal,
		"PERFORM FROM no_such_table":      apierr.Internal,
		"RAISE EXCEPTION 'a mistake'":     apierr.Internal,
		"RAISE lock_not_available":        apierr.LockTimeout,
		"RAISE deadlock_detected":         apierr.LockTimeout,
		"RAISE disk_full":                 apierr.DatabaseUnavailable,
		"RAISE read_only_sql_transaction": apierr.DatabaseUnavailable,
		rig.Disconnect:                    apierr.DatabaseUnavailable,
	} {
		mend := s.PolicyDB.Inject("INSERT ON holders", "true", fault)
		_, err := s.Policy.CreateBot(t.Context(), &policyv1.CreateBotRequest{Bot: &policyv1.Bot{Id: "helper"}})
		mend()
		rig.Refused(t, err, want)

		mend = s.CatalogDB.Inject("INSERT ON servers", "true", fault)
		_, err = s.Catalog.CreateServer(t.Context(), &catalogv1.CreateServerRequest{Server: rig.AtURL("files", "http://"+rig.FreeAddress(t))})
		mend()
		rig.Refused(t, err, want)
	}
}
