package registry

import (
	"slices"
	"strings"
	"unicode"

	"github.com/toolcrib/toolcrib/internal/apierr"
)

// forwardMeta checks the keys of forward_meta, and returns them as stored: sorted,
// and each once.
func forwardMeta(keys []string) ([]string, error) {
	for _, key := range keys {
		switch {
		case strings.ContainsFunc(key, unicode.IsControl):
			return nil, apierr.InvalidArgument.Errorf("forward_meta cannot list %q: it holds a control character", key)
		case strings.Contains(key, "*"):
			return nil, apierr.InvalidArgument.Errorf("forward_meta cannot list %q: it takes exact keys, not patterns", key)
		// Some servers match keys without regard to case.
		case strings.EqualFold(key, "progressToken"):
			return nil, apierr.InvalidArgument.Errorf("forward_meta cannot list %q: the catalog sends a progress token of its own", key)
		case reservedByMCP(key):
			return nil, apierr.InvalidArgument.Errorf("forward_meta cannot list %q: MCP reserves its prefix for the protocol", key)
		}
	}
	stored := append([]string{}, keys...)
	slices.Sort(stored)
	return slices.Compact(stored), nil
}

// reservedByMCP reports whether any revision reserves the prefix of a _meta key. The
// later ones reserve MCP's names as the second label, as in "io.modelcontextprotocol/",
// and the earlier ones as any but the last, as in "mcp.dev/".
func reservedByMCP(key string) bool {
	prefix, _, hasPrefix := strings.Cut(key, "/")
	if !hasPrefix {
		return false
	}
	labels := strings.Split(prefix, ".")
	for i, label := range labels {
		namesMCP := strings.EqualFold(label, "mcp") || strings.EqualFold(label, "modelcontextprotocol")
		if namesMCP && (i == 1 || i < len(labels)-1) {
			return true
		}
	}
	return false
}
