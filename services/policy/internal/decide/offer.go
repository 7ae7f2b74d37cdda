package decide

import (
	"context"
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
	bot, h, err := d.toolGrants(ctx, s, "")
	if err != nil {
		return nil, err
	}
	var lists catalog.Lists
	if uids := h.liveServers(bot); maxWait != nil {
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

// toolGrants reads the mcp grants whose refs have a prefix, of a bot that is not suspended.
func (d *Decider) toolGrants(ctx context.Context, s Subject, prefix string) (bot store.Holder, h *holdings, err error) {
	err = d.store.Snapshot(ctx, func(q *store.Queries) (err error) {
		if bot, err = q.Holder(ctx, store.KindBot, clean.Text(s.BotID)); err != nil {
			return holder.OrNotFound(err, store.KindBot, s.BotID)
		}
		h, err = readHoldings(ctx, q, store.HeldGrantsParams{HolderUids: []uuid.UUID{bot.UID}, Kind: store.KindMCP, Prefix: prefix})
		return err
	})
	switch {
	case err != nil:
	case !s.is(bot.UID):
		err = holder.NotFound(store.KindBot, s.BotID)
	case bot.Disabled:
		c := h.newCase(bot, nil)
		err = c.refusal(apierr.BotDisabled, "")
	}
	return bot, h, err
}

// GrantedServer returns the uid of a server on which the bot holds an unexpired
// grant. Without one it does not reveal whether the server exists.
func (d *Decider) GrantedServer(ctx context.Context, s Subject, id string) (uuid.UUID, error) {
	bot, h, err := d.toolGrants(ctx, s, clean.Text(id)+"/")
	if err != nil {
		return uuid.Nil, err
	}
	lists, err := d.catalog.Stored(ctx, h.liveServers(bot))
	if err != nil {
		return uuid.Nil, err
	}
	for uid, list := range lists {
		if h.servers[uid].Quarantined {
			return uid, apierr.ServerQuarantined.Errorf("server %q is in quarantine until an admin lifts it", id)
		} else if list.Server.GetId() == id {
			return uid, nil
		}
	}
	return uuid.Nil, apierr.NotGranted.Errorf("bot %q holds no grant on a server %q; an admin can grant it a tool there", bot.ID, id)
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
