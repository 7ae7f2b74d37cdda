package upstream

import (
	"slices"
	"sync"

	"github.com/toolcrib/toolcrib/services/catalog/internal/redact"
)

// Token is an OAuth access token. Renewing one keeps its session open.
type Token struct {
	// Revision rises with each renewal.
	Revision int64
	Value    string
}

// secrets holds what one session sends that must not be passed on.
type secrets struct {
	fixed, private []string

	mu                   sync.Mutex
	token                Token
	fromBots, fromAnyone redact.Masker
}

func newSecrets(target Target, token Token) *secrets {
	s := &secrets{fixed: target.Secrets, private: target.Private}
	s.use(token)
	return s
}

// use also masks the token before, which may still be in requests under way.
func (s *secrets) use(token Token) {
	all := append(slices.Clone(s.fixed), s.token.Value, token.Value)
	s.token = token
	s.fromBots = redact.New(all...)
	s.fromAnyone = redact.New(append(all, s.private...)...)
}

func (s *secrets) advance(to Token) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if to.Revision > s.token.Revision {
		s.use(to)
	}
}

func (s *secrets) bearer() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.token.Value
}

// forBots returns the masker of what the server says to a bot.
func (s *secrets) forBots() redact.Masker {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fromBots
}

// Replace makes a server's text fit for health and for the log.
func (s *secrets) Replace(text string) string {
	s.mu.Lock()
	masker := s.fromAnyone
	s.mu.Unlock()
	return masker.Text(text)
}
