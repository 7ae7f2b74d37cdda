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
	"github.com/toolcrib/toolcrib/services/policy/internal/slots"
)

// Shelf shows bots their tools.
type Shelf struct {
	Decider *decide.Decider
	Slots   *slots.Pool
}

// offers reads the tools of ctx's principal, or of the bot it names.
func (s *Shelf) offers(ctx context.Context, botID, userID string, maxWait *time.Duration) (decide.Offers, error) {
	subject, err := call.Subject(ctx, botID, userID)
	if err != nil {
		return nil, err
	}
	release, err := s.Slots.Take(subject.BotID, "", slots.List)
	if err != nil {
		return nil, err
	}
	defer release()
	return s.Decider.Offers(ctx, subject, maxWait)
}

// List returns a page of a bot's tools.
func (s *Shelf) List(ctx context.Context, req *policyv1.ListToolsRequest) (*policyv1.ListToolsResponse, error) {
	resp, _, err := s.list(ctx, req)
	return resp, err
}

// list also returns the offers that the page reaches, each with only its tools on that page.
func (s *Shelf) list(ctx context.Context, req *policyv1.ListToolsRequest) (*policyv1.ListToolsResponse, decide.Offers, error) {
	p, err := page.OpenTools(req)
	if err != nil {
		return nil, nil, err
	}
	var maxWait *time.Duration
	if p.First() {
		maxWait = new(wire.MaxWait(req.GetMaxWait()))
	}
	offers, err := s.offers(ctx, req.GetBotId(), req.GetUserId(), maxWait)
	if err != nil {
		return nil, nil, err
	}
	resp := &policyv1.ListToolsResponse{Etag: offers.Etag()}
	if p.First() {
		resp.Guidance = guidance(offers)
		resp.NotModified = req.GetIfNoneMatch() == resp.GetEtag()
	}
	var shown decide.Offers
	for _, offer := range offers {
		if resp.GetNotModified() {
			offer.Tools = nil
		}
		before := len(p.Tools)
		fitted := p.Add(offer.Status(), offer.List.Version, offer.Tools)
		offer.Tools = p.Tools[before:]
		shown = append(shown, offer)
		if !fitted {
			break
		}
	}
	resp.Tools = p.Tools
	resp.Servers = p.Servers
	if !resp.GetNotModified() {
		resp.NextPageToken, err = p.Token()
	}
	return resp, shown, err
}
