package auth

import (
	"bytes"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Principals is a parsed principals file.
type Principals struct {
	byHash        map[string]Principal
	byCertificate map[string]Principal
}

type principalsFile struct {
	Principals []principalEntry `yaml:"principals"`
}

type principalEntry struct {
	Name            string   `yaml:"name"`
	Role            string   `yaml:"role"`
	TokenSHA256     []string `yaml:"token_sha256"`
	CertificateName string   `yaml:"certificate_name"`
}

var (
	fileRoles = map[string]Role{"admin": Admin, "viewer": Viewer, "runtime": Runtime, "peer": Peer}
	// No colon, so that nobody can pass for "bot:x" or "system:x" on the trail.
	namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@+-]{0,127}$`)
	hashPattern = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// ParsePrincipals reads a principals file.
func ParsePrincipals(data []byte) (*Principals, error) {
	var file principalsFile
	dec := yaml.NewDecoder(bytes.NewReader(data))
	dec.KnownFields(true)
	if err := dec.Decode(&file); err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf(`%w; the file is a line "principals:" and then entries as new-token prints them`, withoutValues(err))
	}
	if len(file.Principals) == 0 {
		return nil, errors.New(`it lists no "principals"`)
	}
	p := &Principals{byHash: map[string]Principal{}, byCertificate: map[string]Principal{}}
	names := map[string]bool{}
	for i, entry := range file.Principals {
		if names[entry.Name] {
			return nil, fmt.Errorf("principal %q is listed twice", entry.Name)
		}
		names[entry.Name] = true
		if err := p.add(entry); err != nil {
			return nil, fmt.Errorf("principal %d (%q): %w", i+1, entry.Name, err)
		}
	}
	return p, nil
}

var quotedValue = regexp.MustCompile(" `[^`]*`")

// withoutValues keeps a token that was pasted in the wrong place out of the log.
func withoutValues(err error) error {
	return errors.New(quotedValue.ReplaceAllString(err.Error(), ""))
}

func (p *Principals) add(entry principalEntry) error {
	role, ok := fileRoles[entry.Role]
	switch {
	case !namePattern.MatchString(entry.Name):
		return fmt.Errorf("name must match %s", namePattern)
	case !ok:
		return fmt.Errorf("role %q is not admin, viewer, runtime or peer", entry.Role)
	case len(entry.TokenSHA256) == 0 && entry.CertificateName == "":
		return errors.New("give a token_sha256 list or a certificate_name")
	}
	for _, hash := range entry.TokenSHA256 {
		hash = strings.ToLower(hash)
		if !hashPattern.MatchString(hash) {
			return errors.New("token_sha256 must hold SHA-256 hashes as 64 hex digits, not the tokens themselves")
		}
		if other, taken := p.byHash[hash]; taken {
			return fmt.Errorf("it shares a token with %q", other.Name)
		}
		p.byHash[hash] = Principal{Name: entry.Name, Role: role, TokenID: TokenID(hash)}
	}
	if name := entry.CertificateName; name != "" {
		if other, taken := p.byCertificate[name]; taken {
			return fmt.Errorf("it shares a certificate_name with %q", other.Name)
		}
		p.byCertificate[name] = Principal{Name: entry.Name, Role: role}
	}
	return nil
}

// ByToken returns the principal that holds the token.
func (p *Principals) ByToken(token string) (Principal, bool) {
	principal, ok := p.byHash[HashToken(token)]
	return principal, ok
}

// ByCertificate returns the principal that a verified certificate names, as a
// URI, a DNS name or its common name.
func (p *Principals) ByCertificate(cert *x509.Certificate) (Principal, bool) {
	var uris []string
	for _, uri := range cert.URIs {
		uris = append(uris, uri.String())
	}
	for _, name := range slices.Concat(uris, cert.DNSNames, []string{cert.Subject.CommonName}) {
		if principal, ok := p.byCertificate[name]; ok {
			return principal, true
		}
	}
	return Principal{}, false
}
