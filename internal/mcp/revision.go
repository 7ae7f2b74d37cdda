package mcp

import "slices"

// Revision is a version of MCP. They are dates, so a later one compares as greater.
type Revision string

// The revisions that toolcrib speaks.
const (
	Revision20241105 Revision = "2024-11-05"
	Revision20250326 Revision = "2025-03-26"
	Revision20250618 Revision = "2025-06-18"
	Revision20251125 Revision = "2025-11-25"
	Revision20260728 Revision = "2026-07-28"

	// NewestWithSessions is the last revision that starts with initialize.
	NewestWithSessions = Revision20251125
	// Newest is stateless.
	Newest = Revision20260728
)

// Revisions are all that toolcrib speaks, newest first.
var Revisions = []Revision{Revision20260728, Revision20251125, Revision20250618, Revision20250326, Revision20241105}

// Known reports whether toolcrib speaks the revision.
func (r Revision) Known() bool { return slices.Contains(Revisions, r) }

// Stateless reports whether the revision has no handshake and no sessions.
func (r Revision) Stateless() bool { return r >= Revision20260728 }

// The members of _meta in which a stateless request says what an older client says at initialize.
const (
	MetaRevision           = "io.modelcontextprotocol/protocolVersion"
	MetaClientInfo         = "io.modelcontextprotocol/clientInfo"
	MetaClientCapabilities = "io.modelcontextprotocol/clientCapabilities"
)
