package decide

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/toolref"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/catalog"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

// holdings is policy's side of many cases, read at one moment.
type holdings struct {
	now time.Time
	// byBot holds each bot's grants in order of kind and ref.
	byBot     map[uuid.UUID][]store.HeldGrant
	byRef     map[grantKey][]store.HeldGrant
	servers   map[uuid.UUID]store.Server
	blocks    map[uuid.UUID]toolref.Blocks
	effects   map[toolKey]catalogv1.Effect
	approvals map[toolKey]string
}

type grantKey struct {
	bot, server uuid.UUID
	kind, ref   string
}

type toolKey struct {
	server uuid.UUID
	name   string
}

func newHoldings() *holdings {
	return &holdings{
		byBot:     map[uuid.UUID][]store.HeldGrant{},
		byRef:     map[grantKey][]store.HeldGrant{},
		servers:   map[uuid.UUID]store.Server{},
		blocks:    map[uuid.UUID]toolref.Blocks{},
		effects:   map[toolKey]catalogv1.Effect{},
		approvals: map[toolKey]string{},
	}
}

func (h *holdings) add(g store.HeldGrant) {
	key := grantKey{g.HolderUID, g.ServerUID.UUID, g.Kind, g.Ref}
	h.byBot[g.HolderUID], h.byRef[key] = append(h.byBot[g.HolderUID], g), append(h.byRef[key], g)
}

// readHoldings reads the restrictions on the servers of some grants, and on any others given.
func readHoldings(ctx context.Context, q *store.Queries, grants []store.HeldGrant, others ...uuid.UUID) (h *holdings, err error) {
	h = newHoldings()
	uids := map[uuid.UUID]bool{}
	for _, g := range grants {
		h.add(g)
		uids[g.ServerUID.UUID] = true
	}
	if h.now, err = q.Now(ctx); err != nil {
		return nil, err
	}
	return h, h.readRestrictions(ctx, q, slices.AppendSeq(others, maps.Keys(uids)))
}

func (h *holdings) readRestrictions(ctx context.Context, q *store.Queries, uids []uuid.UUID) error {
	servers, err := q.Servers(ctx, uids)
	if err != nil {
		return err
	}
	var underReview []uuid.UUID
	for _, s := range servers {
		if h.servers[s.UID] = s; s.Review {
			underReview = append(underReview, s.UID)
		}
	}
	if err := h.readBlocks(ctx, q, uids); err != nil {
		return err
	}
	effects, err := q.Effects(ctx, uids)
	if err != nil {
		return fmt.Errorf("reading effects: %w", err)
	}
	for _, e := range effects {
		h.effects[toolKey{e.ServerUID, e.Name}] = store.ParseEffect(e.Effect)
	}
	if len(underReview) == 0 {
		return nil
	}
	approvals, err := q.ApprovedDigests(ctx, underReview)
	for _, a := range approvals {
		h.approvals[toolKey{a.ServerUID, a.Name}] = a.Digest
	}
	return err
}

// readBlocks needs the servers to have been read, for their ids.
func (h *holdings) readBlocks(ctx context.Context, q *store.Queries, uids []uuid.UUID) error {
	blocks, err := q.Blocks(ctx, uids)
	if err != nil {
		return fmt.Errorf("reading blocks: %w", err)
	}
	patterns := map[uuid.UUID][]string{}
	for _, b := range blocks {
		patterns[b.ServerUID] = append(patterns[b.ServerUID], b.Pattern)
	}
	for uid := range patterns {
		h.blocks[uid] = toolref.NewBlocks(h.servers[uid].ID, patterns[uid]...)
	}
	return nil
}

func (h *holdings) serverUIDs() []uuid.UUID { return slices.Collect(maps.Keys(h.servers)) }

// caseOf returns the case for something other than a tool, and its grants.
func (h *holdings) caseOf(bot store.Holder, kind, ref string) (Case, []store.HeldGrant) {
	grants := h.byRef[grantKey{bot: bot.UID, kind: kind, ref: ref}]
	return h.newCase(bot, grants), grants
}

// toolCase returns the case for one name on a server that exists, and its grants.
func (h *holdings) toolCase(bot store.Holder, uid uuid.UUID, list *catalog.List, name string) (Case, []store.HeldGrant) {
	ref := toolref.Ref{Server: list.Server.GetId(), Name: name}
	grants := h.byRef[grantKey{bot.UID, uid, store.KindMCP, ref.String()}]
	if name != toolref.Wildcard {
		grants = slices.Concat(grants, h.byRef[grantKey{bot.UID, uid, store.KindMCP, ref.All().String()}])
	}
	c := h.newCase(bot, grants)
	c.Server = list.Server
	c.setTool(list.Tool(name), h.restrictions(uid, name))
	return c, grants
}

func (h *holdings) restrictions(uid uuid.UUID, name string) Restrictions {
	server := h.servers[uid]
	tool := toolKey{uid, name}
	return Restrictions{
		Quarantined:    server.Quarantined,
		Blocked:        h.blocks[uid].Covers(name),
		Review:         server.Review,
		ApprovedDigest: h.approvals[tool],
		Effect:         h.effects[tool],
	}
}

func (h *holdings) newCase(bot store.Holder, grants []store.HeldGrant) Case {
	c := Case{Bot: Bot{bot.UID, bot.ID, bot.Labels, bot.Disabled}, Now: h.now}
	for _, g := range grants {
		c.Grants = append(c.Grants, Terms{g.Expired, g.Condition, g.ProfileCondition})
	}
	return c
}
