package decide

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/page"
	"github.com/toolcrib/toolcrib/internal/toolref"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/catalog"
	"github.com/toolcrib/toolcrib/services/policy/internal/grant"
	"github.com/toolcrib/toolcrib/services/policy/internal/holder"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

const (
	botsPerRead  = 200
	maxViaGrants = 100
)

// accessKey is one thing that one bot may have access to.
type accessKey struct{ Bot, Ref, Kind string }

func (k accessKey) compare(other accessKey) int {
	return cmp.Or(strings.Compare(k.Bot, other.Bot), strings.Compare(k.Ref, other.Ref), strings.Compare(k.Kind, other.Kind))
}

// accessQuery is a ListAccess request, resolved.
type accessQuery struct {
	botID string
	// filter picks the grants that matter. Its holders are left to fill in.
	filter store.HeldGrantsParams
	// only is the one ref asked about, if there is one.
	only string
	// server is the one asked about, if there is one and it exists.
	server []uuid.UUID
}

// Access returns a page of who may use what, and why not.
func (d *Decider) Access(ctx context.Context, req *policyv1.ListAccessRequest) (*policyv1.ListAccessResponse, error) {
	p, err := page.Open[accessKey](req)
	if err != nil {
		return nil, err
	}
	query, err := d.accessQuery(ctx, req)
	if err != nil {
		return nil, err
	}
	resp := &policyv1.ListAccessResponse{}
	for from := p.After.Bot; ; {
		bots, h, err := d.readAccess(ctx, query, from)
		if err != nil {
			return nil, err
		}
		lists, err := d.catalog.Stored(ctx, h.serverUIDs())
		if err != nil {
			return nil, err
		}
		for _, bot := range bots {
			things := h.things(bot, lists, query)
			for _, key := range slices.SortedFunc(maps.Keys(things), accessKey.compare) {
				if key.compare(p.After) <= 0 {
					continue
				}
				access := h.access(bot, req.GetUserId(), key, things[key], lists)
				if !p.Add(key, access) {
					resp.NextPageToken = p.Token()
					return resp, nil
				}
				resp.Access = append(resp.Access, access)
			}
		}
		if len(bots) < botsPerRead {
			return resp, nil
		}
		// A space sorts before every character that an id can have.
		from = bots[len(bots)-1].ID + " "
	}
}

func (d *Decider) accessQuery(ctx context.Context, req *policyv1.ListAccessRequest) (accessQuery, error) {
	query := accessQuery{botID: req.GetBotId(), only: req.GetRef()}
	if req.GetRef() != "" || req.GetKind() != policyv1.GrantKind_GRANT_KIND_UNSPECIFIED {
		query.filter.Kind = grant.Kind(req.GetKind())
	}
	if req.GetRef() == "" {
		return query, nil
	}
	query.filter.Refs = []string{req.GetRef()}
	if query.filter.Kind != store.KindMCP {
		return query, nil
	}
	ref, ok := toolref.Parse(req.GetRef())
	if !ok {
		return query, apierr.InvalidArgument.Errorf(`ref: %q is not "server/tool" or "server/*"; for a skill, a bot or a profile, give its kind`, req.GetRef())
	}
	if query.filter.Refs = append(query.filter.Refs, ref.All().String()); ref == ref.All() {
		query.only, query.filter.Refs, query.filter.Prefix = "", nil, ref.Server+"/"
	}
	uid, err := d.catalog.UID(ctx, ref.Server)
	if apierr.ReasonOf(err) == apierr.ServerNotFound {
		return query, nil
	}
	query.server = []uuid.UUID{uid}
	return query, err
}

func (d *Decider) readAccess(ctx context.Context, query accessQuery, from string) (bots []store.Holder, h *holdings, err error) {
	filter := query.filter
	err = d.store.Snapshot(ctx, func(q *store.Queries) (err error) {
		if query.botID != "" {
			bots = make([]store.Holder, 1)
			bots[0], err = q.Holder(ctx, store.KindBot, query.botID)
			err = holder.OrNotFound(err, store.KindBot, query.botID)
		} else {
			bots, err = q.BotsHolding(ctx, store.BotsHoldingParams{FromID: from, Kind: filter.Kind, Refs: filter.Refs, Prefix: filter.Prefix, MaxRows: botsPerRead})
		}
		if err != nil {
			return err
		}
		for _, bot := range bots {
			filter.HolderUids = append(filter.HolderUids, bot.UID)
		}
		if h, err = readHoldings(ctx, q, filter, query.server...); err != nil {
			return err
		}
		profiles, err := q.HeldGrants(ctx, store.HeldGrantsParams{HolderUids: filter.HolderUids, Kind: store.KindProfile})
		for _, g := range profiles {
			h.byRef[grantKey{bot: g.HolderUID, kind: g.Kind, ref: g.Ref}] = []store.HeldGrant{g}
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	for _, uid := range query.server {
		if _, known := h.servers[uid]; !known {
			h.servers[uid] = d.defaults.Server(uid, "")
		}
	}
	return bots, h, nil
}

// things returns what to report on for one bot, each with its server's uid.
func (h *holdings) things(bot store.Holder, lists catalog.Lists, query accessQuery) map[accessKey]uuid.UUID {
	things := map[accessKey]uuid.UUID{}
	if query.botID != "" && query.only != "" {
		things[accessKey{bot.ID, query.only, query.filter.Kind}] = cmp.Or(query.server...)
		return things
	}
	for _, g := range h.byBot[bot.UID] {
		uid := g.ServerUID.UUID
		list := lists[uid]
		switch ref, _ := toolref.Parse(g.Ref); {
		case g.Kind == store.KindMCP && list == nil:
		case query.only == "" && g.Kind == store.KindMCP && ref == ref.All() && len(list.Tools) > 0:
			for _, tool := range list.Tools {
				things[accessKey{bot.ID, tool.GetRef(), g.Kind}] = uid
			}
		default:
			things[accessKey{bot.ID, cmp.Or(query.only, g.Ref), g.Kind}] = uid
		}
	}
	return things
}

func (h *holdings) access(bot store.Holder, user string, key accessKey, uid uuid.UUID, lists catalog.Lists) *policyv1.Access {
	c, grants := h.caseOf(bot, key.Kind, key.Ref)
	if list := lists[uid]; list != nil {
		ref, _ := toolref.Parse(key.Ref)
		c, grants = h.toolCase(bot, uid, list, ref.Name)
	}
	access := &policyv1.Access{BotId: bot.ID, Ref: key.Ref, Kind: grant.KindProto(key.Kind)}
	for _, g := range grants[:min(len(grants), maxViaGrants)] {
		access.ViaGrants = append(access.ViaGrants, grant.DescribeHeld(bot, g))
		for _, profile := range h.byRef[grantKey{bot: bot.UID, kind: store.KindProfile, ref: g.ProfileID}] {
			if profile.Condition != "" || profile.ExpiresAt != nil {
				access.ViaGrants = append(access.ViaGrants, grant.DescribeHeld(bot, profile))
			}
		}
	}
	c.User = user
	// Only arguments can make it fail, and there are none.
	blockers, _ := c.Blockers()
	for _, reason := range blockers {
		access.Blockers = append(access.Blockers, string(reason))
	}
	return access
}
