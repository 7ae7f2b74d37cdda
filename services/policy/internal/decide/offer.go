package decide

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/toolref"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/catalog"
	"github.com/toolcrib/toolcrib/services/policy/internal/holder"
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
func (d *Decider) Offers(ctx context.Context, subject Subject, maxWait *time.Duration) (Offers, error) {
	snapshot, err := d.snapshots.current(ctx, subject, scope{botID: subject.BotID}, (*Snapshot).servers)
	if err != nil {
		return nil, err
	}
	if err := snapshot.refuseIfSuspended(); err != nil {
		return nil, err
	}
	uids := uidsOf(liveAmong(snapshot.servers()))
	var lists catalog.Lists
	if maxWait != nil {
		lists, err = d.catalog.Fresh(ctx, uids, *maxWait)
	} else {
		lists, err = d.catalog.Stored(ctx, uids)
	}
	if err != nil {
		return nil, err
	}
	return snapshot.offers(subject.User, lists, map[string]Offer{}), nil
}

// Answer is one bot's offers, or why it has none: it is suspended or gone.
type Answer struct {
	Offers  Offers
	Refusal error
}

// OffersFor is Offers for many bots that may have changed, in one read of each service.
func (d *Decider) OffersFor(ctx context.Context, subjects []Subject) ([]Answer, error) {
	scopes := make([]scope, len(subjects))
	for i, subject := range subjects {
		scopes[i] = scope{botID: subject.BotID}
	}
	all, err := d.snapshots.loadAll(ctx, scopes)
	if err != nil {
		return nil, err
	}
	answers := make([]Answer, len(subjects))
	var uids []uuid.UUID
	for i, snapshot := range all {
		switch {
		case snapshot == nil || !subjects[i].is(snapshot.Bot.UID):
			answers[i].Refusal = holder.NotFound(store.KindBot, subjects[i].BotID)
		case snapshot.Bot.Disabled:
			answers[i].Refusal = snapshot.refuseIfSuspended()
		default:
			uids = append(uids, uidsOf(liveAmong(snapshot.servers()))...)
		}
	}
	lists, err := d.catalog.Stored(ctx, uids)
	if err != nil {
		return nil, err
	}
	shared := map[string]Offer{}
	for i, snapshot := range all {
		if answers[i].Refusal == nil {
			answers[i].Offers = snapshot.offers(subjects[i].User, lists, shared)
		}
	}
	return answers, nil
}

// offers takes from shared, and adds to it, what does not depend on who asks.
func (s *Snapshot) offers(user string, lists catalog.Lists, shared map[string]Offer) (offers Offers) {
	for _, h := range liveAmong(s.servers()) {
		list := lists[h.Server.UID]
		if list == nil {
			continue
		}
		key := fmt.Sprintf("%v %q %#v", h.Server, h.plain, h.bound)
		offer, known := shared[key]
		if !known {
			variables := reads(slices.Concat(slices.Collect(maps.Values(h.bound))...))
			offer = s.offer(user, &h, list)
			offer.Timed = variables.Clock
			if !variables.Subject {
				shared[key] = offer
			}
		}
		offers = append(offers, offer)
	}
	return offers
}

func (s *Snapshot) offer(user string, h *Holding, list *catalog.List) Offer {
	tools := covered(list, h.names(true))
	offer := Offer{List: list, Tools: make([]*catalogv1.Tool, 0, len(tools))}
	hash := sha256.New()
	digests := bufio.NewWriter(hash)
	for _, tool := range tools {
		c := s.Case(h, list, tool.GetName())
		c.User = user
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

// covered returns the tools that some names cover. Both are in name order.
func covered(list *catalog.List, names []string) (tools []*catalogv1.Tool) {
	for _, name := range names {
		if name == toolref.Wildcard {
			return list.Tools
		}
		if tool := list.Tool(name); tool != nil {
			tools = append(tools, tool)
		}
	}
	return tools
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
