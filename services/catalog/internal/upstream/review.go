package upstream

import (
	"context"
	"sync"
)

// Review holds a call to a definition that an admin has approved.
//
// A new session may reach a server that has restarted with other tools, and nothing
// announces that. So the session is listed before it takes such a call.
type Review struct {
	// Digest is that of the approved definition.
	Digest string
	// Compare says how the session's listing agrees with the stored one.
	Compare func(Listing) Agreement
}

// Agreement is how far a session's tools are the stored ones.
type Agreement int

// The agreements.
const (
	ToolDiffers Agreement = iota
	// OthersDiffer is usual on a server that shows each user their own tools.
	OthersDiffer
	AllAgree
)

// reviewed is what one session's listings have shown.
type reviewed struct {
	mu      sync.Mutex
	all     bool
	digests map[string]bool
}

// checkDefinition fails unless the session defines the tool as it was approved.
func (p *Pool) checkDefinition(ctx context.Context, e *entry, review *Review) *Failure {
	e.reviewed.mu.Lock()
	defer e.reviewed.mu.Unlock()
	if e.reviewed.all || e.reviewed.digests[review.Digest] {
		return nil
	}
	listing, f := p.list(ctx, e)
	if f != nil {
		refusal := f.notSent().prefixed("its server is under review, and the tools of the new session cannot be listed: ")
		refusal.sessionGone = f.sessionGone
		return refusal
	}

	switch review.Compare(listing) {
	case AllAgree:
		e.reviewed.all = true
	case OthersDiffer:
		if e.reviewed.digests == nil {
			e.reviewed.digests = map[string]bool{}
		}
		e.reviewed.digests[review.Digest] = true
	case ToolDiffers:
		p.mu.Lock()
		defer p.mu.Unlock()
		p.suspectRestart(e.key.UID)
		return &Failure{
			Kind:       failListing,
			Message:    "its server defines it otherwise than was approved",
			Delivery:   NotSent,
			Unapproved: true,
		}
	}
	return nil
}
