package auth

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/metadata"

	"github.com/toolcrib/toolcrib/internal/apierr"
)

func TestAMethodWithoutRolesIsClosedToAdmins(t *testing.T) {
	principals, err := ParsePrincipals([]byte("\ufeffprincipals:\r\n- {name: root, role: admin, token_sha256: [" + strings.ToUpper(HashToken("t")) + "]}\r\n"))
	require.NoError(t, err)
	ctx := metadata.NewIncomingContext(t.Context(), metadata.Pairs("authorization", "bearer t"))

	p, err := Guard{Principals: func() *Principals { return principals }}.Admit(ctx, "/toolcrib.policy.v1.PolicyService/NotYetWritten")
	assert.Equal(t, "root", p.Name)
	assert.Equal(t, apierr.RoleDenied, apierr.ReasonOf(err))
}

func TestATokenOrItsHashGivesItsID(t *testing.T) {
	token := NewToken()
	id := HashToken(token)[:12]
	assert.Equal(t, []string{id, id, id}, []string{TokenID(token), TokenID(HashToken(token)), TokenID(id)})
}

func TestABadPrincipalsFileNamesItsFault(t *testing.T) {
	hash := HashToken("t")
	for entries, want := range map[string]string{
		``:                                      "lists no",
		`{name: a, role: root}`:                 `role "root"`,
		`{name: a, role: bot}`:                  `role "bot"`,
		`{name: a, role: admin}`:                "give a token_sha256",
		`{name: "bot:a", role: admin}`:          "name must match",
		`{name: a, role: admin, token: SECRET}`: "field token not found",
		`{name: a, role: admin, token_sha256: SECRET}`:                                                              "line 1",
		`{name: a, role: admin, token_sha256: [SECRET]}`:                                                            "not the tokens themselves",
		`{name: a, role: peer, certificate_name: x}, {name: a, role: peer, certificate_name: y}`:                    "listed twice",
		`{name: a, role: peer, token_sha256: [` + hash + `]}, {name: b, role: admin, token_sha256: [` + hash + `]}`: `shares a token with "a"`,
	} {
		_, err := ParsePrincipals([]byte("principals: [" + entries + "]"))
		require.ErrorContains(t, err, want, entries)
		assert.NotContains(t, err.Error(), "SECRET")
	}
}
