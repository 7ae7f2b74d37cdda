package rig

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
)

// Database is one service's database.
type Database struct {
	Name, URL string
	Pool      *pgxpool.Pool
	t         testing.TB
}

var serial atomic.Int64

// NewDatabase creates an empty database that is dropped when the test ends.
func NewDatabase(t testing.TB) *Database {
	t.Helper()
	d := &Database{Name: fmt.Sprintf("test_%d", serial.Add(1)), t: t}
	d.URL = postgres.URL(d.Name)
	administer(t, "CREATE DATABASE "+d.Name)
	var err error
	d.Pool, err = pgxpool.New(context.Background(), d.URL)
	require.NoError(t, err)
	t.Cleanup(func() {
		d.Pool.Close()
		administer(t, "DROP DATABASE "+d.Name+" WITH (FORCE)")
	})
	return d
}

func (d *Database) serviceURL(route func(address string) string) string {
	u, err := url.Parse(d.URL)
	require.NoError(d.t, err)
	u.Host = route(cmp.Or(pooler, u.Host))
	return u.String()
}

func administer(t testing.TB, sql string) {
	t.Helper()
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, postgres.URL("postgres"))
	require.NoError(t, err)
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	require.NoError(t, err)
}

// Exec runs SQL that must succeed.
func (d *Database) Exec(sql string, args ...any) {
	d.t.Helper()
	_, err := d.Pool.Exec(context.Background(), sql, args...)
	require.NoError(d.t, err)
}

// Int runs a query for one number.
func (d *Database) Int(sql string, args ...any) (n int) {
	d.t.Helper()
	require.NoError(d.t, d.Pool.QueryRow(context.Background(), sql, args...).Scan(&n))
	return n
}

// Dump returns everything in the database, as pg_dump prints it.
func (d *Database) Dump() string {
	d.t.Helper()
	return d.Run("pg_dump", d.URL)
}

// Run runs one of PostgreSQL's programs, which must succeed, and returns its output.
func (d *Database) Run(program string, args ...string) string {
	d.t.Helper()
	out, err := exec.CommandContext(d.t.Context(), filepath.Join(postgres.BinDir(), program), args...).CombinedOutput()
	require.NoError(d.t, err, "%s", out)
	return string(out)
}

// Recreate leaves the database empty.
func (d *Database) Recreate() {
	d.t.Helper()
	administer(d.t, "DROP DATABASE "+d.Name+" WITH (FORCE)")
	administer(d.t, "CREATE DATABASE "+d.Name)
	d.Pool.Reset()
	d.awaitPooler()
}

// Down cuts every connection and refuses new ones, until up is called.
func (d *Database) Down() (up func()) {
	d.t.Helper()
	administer(d.t, "ALTER DATABASE "+d.Name+" ALLOW_CONNECTIONS false")
	administer(d.t, "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '"+d.Name+"'")
	d.Pool.Reset()
	return func() {
		administer(d.t, "ALTER DATABASE "+d.Name+" ALLOW_CONNECTIONS true")
		d.awaitPooler()
	}
}

// Fault is PL/pgSQL for Inject to run.
const (
	// Fail raises the error of a failing disk, which stands for an outage.
	Fail = "RAISE EXCEPTION 'injected fault' USING ERRCODE = 'io_error'"
	// Disconnect kills the connection.
	Disconnect = "PERFORM pg_terminate_backend(pg_backend_pid()); PERFORM pg_sleep(10)"
	// Pause waits until Hold's release is called.
	Pause = "PERFORM pg_advisory_xact_lock_shared(1)"
)

// Inject runs a fault for each row of an event such as "INSERT ON tools", if the
// SQL condition on NEW or OLD holds, until remove is called.
func (d *Database) Inject(event, condition, fault string) (remove func()) {
	d.t.Helper()
	return d.inject(event, "", condition, fault)
}

// InjectAtCommit is Inject, but the fault comes when the transaction commits.
func (d *Database) InjectAtCommit(event, condition, fault string) (remove func()) {
	d.t.Helper()
	return d.inject(event, "INITIALLY DEFERRED", condition, fault)
}

func (d *Database) inject(event, timing, condition, fault string) func() {
	d.t.Helper()
	name := fmt.Sprintf("fault_%d", serial.Add(1))
	function := func(body string) {
		d.Exec(fmt.Sprintf("CREATE OR REPLACE FUNCTION %s() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN %s; RETURN NULL; END $$", name, body))
	}
	function(fault)
	d.Exec(fmt.Sprintf("CREATE CONSTRAINT TRIGGER %s AFTER %s %s FOR EACH ROW WHEN (%s) EXECUTE FUNCTION %[1]s()", name, event, timing, condition))
	// Dropping the trigger would wait for every transaction on its table.
	return func() { function("NULL") }
}

// Hold makes Pause faults wait, until release is called.
func (d *Database) Hold() (release func()) {
	d.t.Helper()
	tx, err := d.Pool.Begin(context.Background())
	require.NoError(d.t, err)
	_, err = tx.Exec(context.Background(), "SELECT pg_advisory_xact_lock(1)")
	require.NoError(d.t, err)
	release = func() { _ = tx.Rollback(context.Background()) }
	d.t.Cleanup(release)
	return release
}

// AwaitBlocked waits until at least n connections are waiting for a lock.
func (d *Database) AwaitBlocked(n int) {
	d.t.Helper()
	Eventually(d.t, "connections to wait for a lock", func() bool {
		return d.Int("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") >= n
	})
}
