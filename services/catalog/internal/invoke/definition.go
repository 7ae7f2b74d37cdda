package invoke

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/toolref"
	"github.com/toolcrib/toolcrib/internal/wire"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/services/catalog/internal/listing"
	"github.com/toolcrib/toolcrib/services/catalog/internal/store"
	"github.com/toolcrib/toolcrib/services/catalog/internal/upstream"
)

func definitionChanged(ref toolref.Ref) error {
	return apierr.DigestMismatch.Errorf("the definition of %q has changed; list the tools again", ref)
}

// current gives a server that has announced a change a moment to be listed, so
// that a definition is not called under the approval of the one it replaced.
func (i *Invoker) current(ctx context.Context, t tool, reviewed bool) (*store.CallFactsRow, error) {
	facts, err := i.facts.Do(ctx, t)
	if err != nil || facts == nil || facts.Disabled {
		return facts, err
	}
	if due := facts.Outdated && !facts.BackingOff || reviewed && (facts.Outdated || facts.Expired); !due {
		return facts, nil
	}
	servers, err := i.store.ServersByUID(ctx, []uuid.UUID{t.server})
	if err != nil {
		return nil, err
	}
	listed, _ := i.refresher.Freshen(ctx, servers, wire.DefaultMaxWait)
	if facts, err = i.facts.Do(ctx, t); reviewed && facts != nil && facts.Outdated && !listed[t.server] {
		reason, cure := apierr.UpstreamUnavailable, "try again"
		if facts.Failure == catalogv1.Failure_FAILURE_AUTH.String() {
			reason, cure = apierr.NeedsAuthorization, "an admin must give it a credential of its own"
		}
		return nil, reason.Errorf("the tool did not run: server %q is under review, and its tools may have changed but cannot be listed; %s", facts.ID, cure)
	}
	return facts, err
}

// review holds a session to the stored definition of a tool.
func (i *Invoker) review(facts *store.CallFactsRow, t tool) *upstream.Review {
	compare := func(listed upstream.Listing) upstream.Agreement {
		list, err := i.refresher.Parse(facts.ID, listed)
		asApproved := func(entry listing.Tool) bool { return entry.Name == t.name && entry.Digest == facts.Digest }
		switch {
		case err != nil || !slices.ContainsFunc(list.Tools, asApproved):
			return upstream.ToolDiffers
		case list.Version != facts.ListVersion:
			return upstream.OthersDiffer
		default:
			return upstream.AllAgree
		}
	}
	return &upstream.Review{Digest: facts.Digest, Compare: compare}
}

// refuseUnapproved refuses a call whose session defines the tool in another way.
// It lists the server first, so that the new definition comes up for review.
func (i *Invoker) refuseUnapproved(ctx context.Context, t tool, ref toolref.Ref, approved string) error {
	if _, err := i.refresher.Relist(ctx, t.server); err != nil {
		return err
	}
	facts, err := i.facts.Do(ctx, t)
	if err != nil {
		return err
	}
	if facts == nil || facts.Digest != approved {
		return definitionChanged(ref)
	}
	return apierr.ToolPendingReview.Errorf("%q did not run: its server is under review, and does not show this bot and user the approved definition", ref)
}

// noLongerListed reports whether a fresh listing lacks the tool. If there is none
// to be had, the server's own answer is the best that is known.
func (i *Invoker) noLongerListed(ctx context.Context, t tool) bool {
	server, err := i.refresher.Relist(ctx, t.server)
	if err != nil {
		return false
	}
	if server.Failure != "" {
		return server.ListedEmpty
	}
	facts, err := i.facts.Do(ctx, t)
	return err == nil && facts != nil && facts.Digest == ""
}
