package decide

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/toolref"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/catalog"
	"github.com/toolcrib/toolcrib/services/policy/internal/condition"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

// Offer is what a bot may call on one server on which it holds a grant. Bots may
// share one, so nothing in it may be changed.
type Offer struct {
	// List is the server's whole list, which the bot must not be shown.
	List  *catalog.List
	Tools []*catalogv1.Tool
	// Timed says that a condition reads the clock, so that Tools can change
	// while nothing else does.
	Timed bool

	digest []byte
}

// Offers are all of a bot's, by server id.
type Offers []Offer

// Etag stands for the tools, their definitions and their effects.
func (offers Offers) Etag() string {
	hash := sha256.New()
	for _, offer := range offers {
		if len(offer.Tools) > 0 {
			hash.Write(append([]byte(offer.List.Server.GetId()), offer.digest...))
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// Offers returns a bot's tools. With a maxWait, stale servers are refreshed first.
func (d *Decider) Offers(ctx context.Context, s Subject, maxWait *time.Duration) (Offers, error) {
	each, err := d.OffersFor(ctx, []Subject{s}, maxWait)
	if err != nil {
		return nil, err
	}
	return each[0].Offers, each[0].Refusal
}

// Answer is one bot's offers, or why it has none: it is suspended or gone.
type Answer struct {
	Offers  Offers
	Refusal error
}

// OffersFor is Offers for many, in one read of each service.
func (d *Decider) OffersFor(ctx context.Context, subjects []Subject, maxWait *time.Duration) ([]Answer, error) {
	bots, h, err := d.toolGrants(ctx, subjects)
	if err != nil {
		return nil, err
	}
	var uids []uuid.UUID
	for _, bot := range bots {
		if !bot.Disabled {
			uids = append(uids, h.liveServers(bot)...)
		}
	}
	var lists catalog.Lists
	if maxWait != nil {
		lists, err = d.catalog.Fresh(ctx, uids, *maxWait)
	} else {
		lists, err = d.catalog.Stored(ctx, uids)
	}
	if err != nil {
		return nil, err
	}
	answers, shared := make([]Answer, len(subjects)), map[string]Offer{}
	for i, s := range subjects {
		var bot store.Holder
		if bot, answers[i].Refusal = h.active(bots, s); answers[i].Refusal == nil {
			answers[i].Offers = h.offers(bot, s.User, lists, shared)
		}
	}
	return answers, nil
}

// offers takes from shared, and adds to it, what does not depend on who asks.
func (h *holdings) offers(bot store.Holder, user string, lists catalog.Lists, shared map[string]Offer) (offers Offers) {
	for uid, grants := range h.liveGrants(bot) {
		if lists[uid] == nil {
			continue
		}
		terms, conditions := []string{uid.String()}, []string{}
		for _, g := range grants {
			terms, conditions = append(terms, g.Ref, g.Condition, g.ProfileCondition), append(conditions, g.Condition, g.ProfileCondition)
		}
		key, reads := strings.Join(terms, "\x00"), condition.Reads(conditions...)
		offer, known := shared[key]
		if !known {
			offer = h.offer(bot, user, uid, lists[uid], grants)
			if offer.Timed = reads.Clock; !reads.Subject {
				shared[key] = offer
			}
		}
		offers = append(offers, offer)
	}
	slices.SortFunc(offers, func(a, b Offer) int { return strings.Compare(a.List.Server.GetId(), b.List.Server.GetId()) })
	return offers
}

func (h *holdings) offer(bot store.Holder, user string, uid uuid.UUID, list *catalog.List, grants []store.HeldGrant) Offer {
	tools := covered(list, grants)
	offer, hash := Offer{List: list, Tools: make([]*catalogv1.Tool, 0, len(tools))}, sha256.New()
	digests := bufio.NewWriter(hash)
	// Most tools are held only through the wildcard, and have its grants.
	wildcard, _ := h.toolCase(bot, uid, list, toolref.Wildcard)
	for _, tool := range tools {
		c := wildcard
		if len(h.byRef[grantKey{bot.UID, uid, store.KindMCP, tool.GetRef()}]) > 0 {
			c, _ = h.toolCase(bot, uid, list, tool.GetName())
		}
		c.User = user
		c.setTool(tool, h.restrictions(uid, tool.GetName()))
		// Only arguments can make it fail, and there are none.
		if blockers, _ := c.Blockers(); len(blockers) == 0 || blockers[0] == apierr.ArgumentsNeeded {
			offer.Tools = append(offer.Tools, c.Tool)
			// A hash never fails.
			_, _ = digests.WriteString(tool.GetDigest())
			_ = digests.WriteByte(byte(c.Tool.GetEffect()))
		}
	}
	_ = digests.Flush()
	offer.digest = hash.Sum(nil)
	return offer
}

// covered returns the tools that grants name. Both are in name order.
func covered(list *catalog.List, grants []store.HeldGrant) (tools []*catalogv1.Tool) {
	for _, g := range grants {
		ref, _ := toolref.Parse(g.Ref)
		if ref == ref.All() {
			return list.Tools
		}
		if tool := list.Tool(ref.Name); tool != nil {
			tools = append(tools, tool)
		}
	}
	return slices.Compact(tools)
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
