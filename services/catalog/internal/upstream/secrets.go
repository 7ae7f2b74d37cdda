package upstream

import (
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// Token is an OAuth access token. Renewing one keeps its session open.
type Token struct {
	// Revision rises with each renewal.
	Revision int64
	Value    string
}

// secrets holds what one session sends that must not be passed on.
type secrets struct {
	fixed *strings.Replacer

	mu sync.Mutex
	// earlier may still be in requests under way.
	token, earlier Token
}

func (s *secrets) advance(to Token) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if to.Revision > s.token.Revision {
		s.token, s.earlier = to, s.token
	}
}

func (s *secrets) bearer() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.token.Value
}

// Replace removes the secrets from a server's text.
func (s *secrets) Replace(text string) string {
	s.mu.Lock()
	tokens := []string{s.token.Value, s.earlier.Value}
	s.mu.Unlock()
	return s.fixed.Replace(redactor(tokens).Replace(text))
}

// minSecret keeps values such as "1" from blanking out half of a message.
const minSecret = 4

// settings are what env is often set to beside secrets, and errors often mention.
var settings = []string{
	"true", "false", "null", "none", "auto", "json", "text", "stdio", "trace", "debug", "info", "warn", "warning", "error",
	"development", "production",
}

// redactor returns a replacer for secrets and for their parts: a server that
// echoes a header tends to drop its "Bearer".
func redactor(secrets []string) *strings.Replacer {
	var parts []string
	for _, secret := range secrets {
		parts = append(parts, secret)
		if fields := strings.Fields(secret); len(fields) > 1 {
			parts = append(parts, slices.DeleteFunc(fields, func(f string) bool { return strings.EqualFold(f, "bearer") })...)
		}
	}
	parts = slices.DeleteFunc(parts, func(part string) bool {
		return len(part) < minSecret || slices.Contains(settings, strings.ToLower(part))
	})
	for _, part := range parts {
		quoted, _ := json.Marshal(part) // A string always marshals.
		parts = append(parts, url.QueryEscape(part), string(quoted[1:len(quoted)-1]))
	}
	slices.SortFunc(parts, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, part := range parts {
		pairs = append(pairs, part, "REDACTED")
	}
	return strings.NewReplacer(pairs...)
}
