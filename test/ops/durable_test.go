package ops

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func TestEveryTableCommitsDurably(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, rig.Options{})
	for _, db := range []*rig.Database{s.CatalogDB, s.PolicyDB} {
		var lacking []string
		require.NoError(t, db.Pool.QueryRow(t.Context(), `SELECT array_agg(tablename::text) FROM pg_tables WHERE schemaname = current_schema()
			AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = tablename::text::regclass AND tgname = 'commit_durably')`).Scan(&lacking))
		assert.Empty(t, lacking, "a migration that adds a table must give it the trigger commit_durably")
	}
}

func TestCommitsAreDurableOnAServerWhoseAreNot(t *testing.T) {
	t.Parallel()
	s := rig.Start(t, rig.Options{})
	// The check runs in each commit, which is when the setting counts.
	const note = "INSERT INTO commits VALUES (TG_TABLE_NAME, current_setting('synchronous_commit'))"
	for _, db := range []*rig.Database{s.CatalogDB, s.PolicyDB} {
		db.Exec("CREATE TABLE commits (written text, setting text)")
		db.Exec("ALTER DATABASE " + db.Name + " SET synchronous_commit = off")
	}
	s.CatalogDB.InjectAtCommit("INSERT ON servers", "true", note)
	s.PolicyDB.InjectAtCommit("DELETE ON grants", "true", note)
	s.PolicyDB.InjectAtCommit("INSERT ON audit", "NEW.type = 'call.started'", note)
	// Only new connections take the setting.
	s.Policies[0].Stop()
	s.Catalogs[0].Stop()
	for _, db := range []*rig.Database{s.CatalogDB, s.PolicyDB} {
		up := db.Down()
		up()
		require.Equal(t, 1, db.Int("SELECT (current_setting('synchronous_commit') = 'off')::int"))
	}
	s.Catalogs[0].Start()
	s.Policies[0].Start()

	s.Serve("files", "read")
	s.Bot("helper", "files/read")
	s.Text("helper", "files/read", "")
	_, err := s.Policy.RevokeGrant(t.Context(), &policyv1.RevokeGrantRequest{BotId: "helper", Ref: "files/read"})
	require.NoError(t, err)

	for table, db := range map[string]*rig.Database{"servers": s.CatalogDB, "grants": s.PolicyDB, "audit": s.PolicyDB} {
		assert.Equal(t, 1, db.Int("SELECT count(*) FROM commits WHERE written = $1 AND setting = 'on'", table), table)
	}
}
