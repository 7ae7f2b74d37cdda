package decide

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/clean"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/catalog"
	"github.com/toolcrib/toolcrib/services/policy/internal/holder"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

// Offer is what a bot may call on one server on which it holds a grant.
type Offer struct {
	// List is the server's whole list, which the bot must not be shown.
	List  *catalog.List
	Tools []*catalogv1.Tool
}

// Offers returns a bot's tools by server id. With a maxWait, stale servers are
// refreshed first.
func (d *Decider) Offers(ctx context.Context, s Subject, maxWait *time.Duration) ([]Offer, error) {
	var (
		bot store.Holder
		h   *holdings
	)
	err := d.store.Snapshot(ctx, func(q *store.Queries) (err error) {
		if bot, err = q.Holder(ctx, store.KindBot, clean.Text(s.BotID)); err != nil {
			return holder.OrNotFound(err, store.KindBot, s.BotID)
		}
		h, err = readHoldings(ctx, q, store.HeldGrantsParams{HolderUids: []uuid.UUID{bot.UID}, Kind: store.KindMCP})
		return err
	})
	switch {
	case err != nil:
		return nil, err
	case !s.is(bot.UID):
		return nil, holder.NotFound(store.KindBot, s.BotID)
	case bot.Disabled:
		c := h.newCase(bot, nil)
		return nil, c.refusal(apierr.BotDisabled, "")
	}

	live := map[uuid.UUID]bool{}
	for _, g := range h.byBot[bot.UID] {
		if !g.Expired {
			live[g.ServerUID.UUID] = true
		}
	}
	var lists catalog.Lists
	if uids := slices.Collect(maps.Keys(live)); maxWait != nil {
		lists, err = d.catalog.Fresh(ctx, uids, *maxWait)
	} else {
		lists, err = d.catalog.Stored(ctx, uids)
	}
	if err != nil {
		return nil, err
	}

	offers := make([]Offer, 0, len(lists))
	for _, uid := range lists.Sorted() {
		offer := Offer{List: lists[uid]}
		for _, tool := range offer.List.Tools {
			c, _ := h.toolCase(bot, uid, offer.List, tool.GetName())
			c.User = s.User
			if blockers, err := c.Blockers(); err != nil {
				return nil, err
			} else if len(blockers) == 0 || blockers[0] == apierr.ArgumentsNeeded {
				offer.Tools = append(offer.Tools, tool)
			}
		}
		offers = append(offers, offer)
	}
	return offers, nil
}

// Status returns the server's status as a bot may see it.
func (o Offer) Status() *catalogv1.ServerStatus { return forBots(o.List.Server) }

// forBots leaves out warnings, and why a listing was rejected, which can name
// tools that a bot has no grant for.
func forBots(server *catalogv1.ServerStatus) *catalogv1.ServerStatus {
	status := proto.CloneOf(server)
	if health := status.GetHealth(); health != nil {
		health.Warnings = nil
		if health.GetFailure() == catalogv1.Failure_FAILURE_BAD_LISTING {
			health.Message = "the server's latest tool list was rejected"
		}
	}
	return status
}
