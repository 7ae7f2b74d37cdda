package oauth

import (
	"regexp"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/oauthex"
)

const maxScopes = 200

// Challenge is what a server says in WWW-Authenticate.
type Challenge struct {
	// Metadata is the URL of its resource metadata.
	Metadata string
	Scopes   []string
	// InsufficientScope says that the token is good, but not for this.
	InsufficientScope bool
}

// ParseChallenge reads what it can of WWW-Authenticate headers.
func ParseChallenge(headers []string) Challenge {
	challenges, _ := oauthex.ParseWWWAuthenticate(headers)
	for _, c := range challenges {
		if c.Scheme == "bearer" {
			return Challenge{c.Params["resource_metadata"], scopeList(c.Params["scope"]), c.Params["error"] == "insufficient_scope"}
		}
	}
	return Challenge{}
}

var scopeToken = regexp.MustCompile(`^[!#-\[\]-~]{1,256}$`)

// scopeList keeps only well-formed scopes, which are safe to store and to show.
func scopeList(text string) []string {
	return Union(slices.DeleteFunc(strings.Fields(text), func(scope string) bool { return !scopeToken.MatchString(scope) }))
}

// Union returns each of the scopes once, in the order given.
func Union(lists ...[]string) []string {
	var scopes []string
	for _, scope := range slices.Concat(lists...) {
		if len(scopes) < maxScopes && !slices.Contains(scopes, scope) {
			scopes = append(scopes, scope)
		}
	}
	return scopes
}
