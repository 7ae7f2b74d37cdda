package ops

import (
	"crypto/tls"
	"io"
	"net"
	"net/url"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/test/internal/rig"
)

// offLoopback resolves to loopback, but only the lower-case spelling is known to be.
const offLoopback = "LOCALHOST"

// terminateTLS stands before the database as a server that speaks TLS with a
// certificate, and returns its port.
func terminateTLS(t *testing.T, database string, certificate tls.Certificate) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(client net.Conn) {
		defer client.Close()
		// A client asks for TLS with a message of eight bytes, and "S" agrees.
		if _, err := io.CopyN(io.Discard, client, 8); err != nil {
			return
		}
		_, _ = client.Write([]byte("S"))
		secured := tls.Server(client, &tls.Config{Certificates: []tls.Certificate{certificate}})
		server, err := new(net.Dialer).DialContext(t.Context(), "tcp", database)
		if err != nil {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(secured, server) }()
		_, _ = io.Copy(server, secured)
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client)
		}
	}()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	require.NoError(t, err)
	return port
}

func TestADatabaseOffLoopbackIsVerified(t *testing.T) {
	t.Parallel()
	direct, err := url.Parse(rig.NewDatabase(t).URL)
	require.NoError(t, err)
	authority := rig.NewAuthority(t)
	ca := rig.WriteFile(t, authority.PEM)
	plaintext := direct.Port()
	rightName := terminateTLS(t, direct.Host, keyPair(t, authority, "localhost"))
	wrongName := terminateTLS(t, direct.Host, keyPair(t, authority, "other"))

	for name, c := range map[string]struct {
		port, query string
		env         []string
		refusal     string
	}{
		"plaintext":               {port: plaintext, refusal: "(?s)refused TLS.*sslmode=disable"},
		"an unknown authority":    {port: rightName, refusal: "(?s)certificate.*sslrootcert="},
		"the wrong name":          {port: wrongName, query: "sslrootcert=" + ca, refusal: "valid for other"},
		"a missing authority":     {port: rightName, query: "sslrootcert=" + ca + ".absent", refusal: "no such file"},
		"an authority in the URL": {port: rightName, query: "sslrootcert=" + ca},
		"PGSSLROOTCERT":           {port: rightName, env: []string{"PGSSLROOTCERT=" + ca}},
		"sslmode in the URL":      {port: plaintext, query: "sslmode=disable"},
		"PGSSLMODE":               {port: wrongName, env: []string{"PGSSLMODE=require"}},
	} {
		address := *direct
		address.Host = net.JoinHostPort(offLoopback, c.port)
		address.RawQuery = c.query
		cmd := exec.CommandContext(t.Context(), rig.Binary("policy"), "migrate", "--database-url", address.String())
		cmd.Env = append([]string{"GORACE=atexit_sleep_ms=0"}, c.env...)
		out, err := cmd.CombinedOutput()
		assert.Equal(t, c.refusal == "", err == nil, "%s: %s", name, out)
		assert.Regexp(t, c.refusal, string(out), name)
	}
}

func TestAServiceKeepsItsShellsDatabaseTLS(t *testing.T) {
	t.Parallel()
	file := rig.WriteFile(t, "")
	for _, root := range []string{file, "system"} {
		shell := []string{"PGSSLMODE=verify-ca", "PGSSLROOTCERT=" + root, "PGSSLCERT=" + file, "PGSSLKEY=" + file}
		unit := command(t, shell, "service", "systemd")
		for _, variable := range shell {
			assert.Contains(t, unit, `Environment="`+variable+`"`)
		}
	}
}
