package decide

import (
	"context"
	"strings"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/internal/toolref"
	"github.com/toolcrib/toolcrib/services/policy/internal/holder"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

// toolGrants reads bots, by id, with their mcp grants. It is readHoldings in one
// round trip.
func (d *Decider) toolGrants(ctx context.Context, subjects []Subject) (map[string]store.Holder, *holdings, error) {
	ids := make([]string, len(subjects))
	for i, s := range subjects {
		ids[i] = clean.Text(s.BotID)
	}
	rows, err := d.store.ToolGrants(ctx, ids)
	bots, h := make(map[string]store.Holder, len(ids)), newHoldings()
	for _, row := range rows {
		h.now, bots[row.BotID] = row.Now, store.Holder{UID: row.BotUID, ID: row.BotID, Labels: row.Labels, Disabled: row.Disabled}
		if row.Ref == "" {
			continue
		}
		h.add(store.HeldGrant{
			HolderUID: row.BotUID, Kind: store.KindMCP, Ref: row.Ref, ServerUID: row.ServerUID,
			Condition: row.Condition, ProfileCondition: row.ProfileCondition, Expired: row.Expired,
		})
		server := row.ServerUID.UUID
		h.servers[server] = store.Server{Review: row.Review, Quarantined: row.Quarantined}
		if len(row.BlockPatterns) > 0 {
			ref, _ := toolref.Parse(row.Ref)
			h.blocks[server] = toolref.NewBlocks(ref.Server, row.BlockPatterns...)
		}
		for _, entry := range row.Effects {
			effect, name, _ := strings.Cut(entry, " ")
			h.effects[toolKey{server, name}] = store.ParseEffect(effect)
		}
		for _, approval := range row.Approved {
			digest, name, _ := strings.Cut(approval, " ")
			h.approvals[toolKey{server, name}] = digest
		}
	}
	return bots, h, err
}

// active returns a subject's bot, unless it is gone or suspended.
func (h *holdings) active(bots map[string]store.Holder, s Subject) (store.Holder, error) {
	bot, ok := bots[s.BotID]
	switch {
	case !ok || !s.is(bot.UID):
		return bot, holder.NotFound(store.KindBot, s.BotID)
	case bot.Disabled:
		c := h.newCase(bot, nil)
		return bot, c.refusal(apierr.BotDisabled, "")
	}
	return bot, nil
}

// GrantedServer returns the uid of a server on which the bot holds an unexpired
// grant. Without one it does not reveal whether the server exists.
func (d *Decider) GrantedServer(ctx context.Context, s Subject, id string) (uuid.UUID, error) {
	bots, h, err := d.toolGrants(ctx, []Subject{s})
	if err != nil {
		return uuid.Nil, err
	}
	bot, err := h.active(bots, s)
	if err != nil {
		return uuid.Nil, err
	}
	lists, err := d.catalog.Stored(ctx, h.liveServers(bot))
	if err != nil {
		return uuid.Nil, err
	}
	for uid, list := range lists {
		switch {
		case list.Server.GetId() != id:
		case h.servers[uid].Quarantined:
			return uid, apierr.ServerQuarantined.Errorf("server %q is in quarantine until an admin lifts it", id)
		default:
			return uid, nil
		}
	}
	return uuid.Nil, apierr.NotGranted.Errorf("bot %q holds no grant on a server %q; an admin can grant it a tool there", bot.ID, id)
}
