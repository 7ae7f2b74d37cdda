package toolset

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/page"
	"github.com/toolcrib/toolcrib/internal/wire"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
)

const (
	defaultResults = 10
	maxUnsure      = 1000
)

// place is how far a search has got in its ranking of one set of tools.
type place struct {
	Sent uint
	Etag string
}

// Search returns a page of a bot's tools, best match first.
func (s *Shelf) Search(ctx context.Context, req *policyv1.SearchToolsRequest) (*policyv1.SearchToolsResponse, error) {
	if req = proto.CloneOf(req); req.GetPageSize() == 0 {
		req.PageSize = defaultResults
	}
	p, err := page.Open[place](req)
	if err != nil {
		return nil, err
	}
	offers, err := s.offers(ctx, req.GetBotId(), req.GetUserId(), new(wire.DefaultMaxWait))
	if err != nil {
		return nil, err
	}
	at := place{p.After.Sent, offers.Etag()}
	if !p.First && at != p.After {
		return nil, apierr.ListChanged.Errorf("the bot's tools changed between pages; start again without a page_token")
	}
	resp := &policyv1.SearchToolsResponse{}
	var tools []*catalogv1.Tool
	for _, offer := range offers {
		if tools = append(tools, offer.Tools...); unsure(offer) && len(resp.GetUnsureServerIds()) < maxUnsure {
			resp.UnsureServerIds = append(resp.UnsureServerIds, offer.List.Server.GetId())
		}
	}
	ranked := s.Ranker.Rank(tools, req.GetQuery())
	resp.Tools = page.Fill(p, ranked[min(at.Sent, uint(len(ranked))):], func(tool *catalogv1.Tool) (place, *catalogv1.Tool) {
		at.Sent++
		return at, tool
	})
	resp.NextPageToken = p.Token()
	return resp, nil
}
