// Package toolset shows a bot its tools: as pages, as guidance for its prompt,
// and by search. It decides nothing, and sees only what decide has offered.
package toolset

import (
	"context"
	"time"

	"github.com/toolcrib/toolcrib/internal/page"
	"github.com/toolcrib/toolcrib/internal/wire"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/call"
	"github.com/toolcrib/toolcrib/services/policy/internal/decide"
)

// List returns a page of the tools of ctx's principal, or of the bot it names.
func List(ctx context.Context, decider *decide.Decider, req *policyv1.ListToolsRequest) (*policyv1.ListToolsResponse, error) {
	subject, err := call.Subject(ctx, req.GetBotId(), req.GetUserId())
	if err != nil {
		return nil, err
	}
	p, err := page.OpenTools(req)
	if err != nil {
		return nil, err
	}
	var maxWait *time.Duration
	if p.First() {
		maxWait = new(wire.MaxWait(req.GetMaxWait()))
	}
	offers, err := decider.Offers(ctx, subject, maxWait)
	if err != nil {
		return nil, err
	}
	resp := &policyv1.ListToolsResponse{Etag: offers.Etag()}
	if p.First() {
		resp.Guidance, resp.NotModified = Guidance(offers), req.GetIfNoneMatch() == resp.GetEtag()
	}
	for _, offer := range offers {
		if resp.GetNotModified() {
			offer.Tools = nil
		}
		if !p.Add(offer.Status(), offer.List.Version, offer.Tools) {
			break
		}
	}
	resp.Tools, resp.Servers = p.Tools, p.Servers
	if !resp.GetNotModified() {
		resp.NextPageToken, err = p.Token()
	}
	return resp, err
}
