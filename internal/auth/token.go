package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"

	"google.golang.org/grpc/credentials"
)

// BotTokenPrefix starts every token that policy issues to a bot.
const BotTokenPrefix = "tcb_"

// NewToken returns a random token for the principals file.
func NewToken() string { return "tcp_" + rand.Text() }

// HashToken returns what is stored in a token's place. Tokens are random and
// long, so a fast hash is enough.
func HashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// Bearer sends a token with every RPC.
func Bearer(token string) credentials.PerRPCCredentials {
	return BearerFunc(func() string { return token })
}

// BearerFunc sends the token it returns with every RPC. Whoever dials decides
// whether plaintext is acceptable.
type BearerFunc func() string

// GetRequestMetadata implements credentials.PerRPCCredentials.
func (f BearerFunc) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + f()}, nil
}

// RequireTransportSecurity implements credentials.PerRPCCredentials.
func (BearerFunc) RequireTransportSecurity() bool { return false }
