package decide

import (
	"context"
	"strings"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/toolref"
	"github.com/toolcrib/toolcrib/internal/wire"
	"github.com/toolcrib/toolcrib/services/policy/internal/holder"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

// resolve reads a ref or an alias. What cannot be any tool gets the name "*",
// which only a wildcard covers and no server lists, and so takes the usual path
// to NOT_GRANTED or MCP_TOOL_UNKNOWN.
func (d *Decider) resolve(ctx context.Context, botID, tool string) (toolref.Ref, error) {
	ref, ok := toolref.Parse(tool)
	if !ok {
		ref, ok = toolref.ParseAlias(tool)
	}
	switch {
	case !ok || !toolref.ValidServerID(ref.Server):
		return toolref.Ref{Name: toolref.Wildcard}, nil
	case strings.ContainsRune(ref.Name, 0):
		return ref.All(), nil
	case ref.Name != "":
		return ref, nil
	}
	return d.resolveHashed(ctx, botID, ref.All(), tool)
}

// resolveHashed looks for a hashed alias among the bot's grants, and under a
// wildcard among the server's tools.
func (d *Decider) resolveHashed(ctx context.Context, botID string, all toolref.Ref, alias string) (toolref.Ref, error) {
	bot, err := d.store.Holder(ctx, store.KindBot, botID)
	if err != nil {
		return all, holder.OrNotFound(err, store.KindBot, botID)
	}
	grants, err := d.store.HeldGrants(ctx, store.HeldGrantsParams{HolderUids: []uuid.UUID{bot.UID}, Kind: store.KindMCP, Prefix: all.Server + "/"})
	if err != nil {
		return all, err
	}
	var uids []uuid.UUID
	for _, g := range grants {
		if ref, _ := toolref.Parse(g.Ref); ref == all {
			uids = append(uids, g.ServerUID.UUID)
		} else if ref.Alias() == alias {
			return ref, nil
		}
	}
	// An alias depends on its ref alone, so even an outdated list reads it right.
	for _, uid := range uids {
		if ref, ok := d.catalog.Cached(uid).Aliased(alias); ok {
			return ref, nil
		}
	}
	lists, err := d.catalog.Fresh(ctx, uids, wire.DefaultMaxWait)
	for _, list := range lists {
		if ref, ok := list.Aliased(alias); ok {
			return ref, nil
		}
	}
	return all, err
}
