package apply

import (
	"context"
	"maps"
	"slices"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/reconcile"
	"github.com/toolcrib/toolcrib/internal/toolref"
	toolcribv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/config"
	"github.com/toolcrib/toolcrib/services/policy/internal/review"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

func hasRestrictions(s config.Server) bool {
	return s.Review != nil || len(s.Blocked) > 0 || len(s.Effects) > 0
}

// applyRestrictions sets trust, blocks and effects. Those of a server that the config no
// longer has stay for as long as the server does.
func (p *pass) applyRestrictions(ctx context.Context) error {
	rows, err := p.q.Blocks(ctx, slices.Collect(maps.Keys(p.servers)))
	if err != nil {
		return err
	}
	blocks := map[uuid.UUID][]store.Block{}
	for _, b := range rows {
		blocks[b.ServerUID] = append(blocks[b.ServerUID], b)
	}
	effects, err := p.liveEffects(ctx)
	if err != nil {
		return err
	}
	for _, s := range p.doc.Servers {
		row := p.servers[p.uids[s.GetId()]]
		if row == nil || row.Removed || p.unusable[key{kindServer, s.GetId()}] != "" {
			continue
		}
		if err := p.applyTrust(ctx, s, row); err != nil {
			return err
		}
		if err := p.applyBlocks(ctx, s, row, blocks[row.UID]); err != nil {
			return err
		}
		if err := p.applyEffects(ctx, s, row, effects[row.UID]); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) applyTrust(ctx context.Context, s config.Server, row *store.Server) error {
	if s.Review == nil {
		return nil
	}
	source, result := p.apply.GetSource(), p.results[s.GetId()]
	managed, adopted := result.GetManaged(), slices.Contains(result.GetChange().GetFields(), reconcile.OwnerField)
	change := &toolcribv1.Change{Kind: kindTrust, Name: s.GetId(), Action: reconcile.Update, Message: "to " + config.Trust(*s.Review)}
	switch setBy := row.TrustSetBy; {
	case *s.Review == row.Review:
		change.Action = reconcile.Nothing
	case setBy == nil && (managed || *s.Review), setBy != nil && *setBy == source:
	case !managed:
		change.Action, change.Message = reconcile.Conflict, "the server is not this source's; adopt takes it over"
	case !p.apply.GetForce() && !adopted:
		change.Action, change.Message = reconcile.Conflict, "it was set to "+config.Trust(row.Review)+" "+reconcile.By(*setBy)+"; force overwrites that"
	}
	if !p.note(change, *s.Review) || !acts(change) {
		return nil
	}
	return review.SetReview(ctx, p.q, row, *s.Review, source)
}

func (p *pass) applyBlocks(ctx context.Context, s config.Server, row *store.Server, blocks []store.Block) error {
	source, stamp := p.apply.GetSource(), row.UID.String()
	ref := func(name string) string { return toolref.Ref{Server: row.ID, Name: name}.String() }
	set := func(name string, blocked bool) error {
		_, err := review.SetBlocked(ctx, p.q, row, review.Block{Name: name, Reason: "config " + source, Source: source}, blocked)
		return err
	}
	unwanted := make(map[string]string, len(blocks))
	for _, b := range blocks {
		unwanted[b.Pattern] = b.ManagedBy
	}
	for _, name := range s.Blocked {
		// Whoever's a block is, it will do. It is never adopted, so never lifted.
		k, standing := key{kindBlock, ref(name)}, reconcile.Standing{ManagedBy: source}
		if _, exists := unwanted[name]; exists {
			standing.Stamp = stamp
		}
		if delete(unwanted, name); p.applied[k] == stamp {
			standing.Applied = stamp
		}
		change := reconcile.Wanted(p.apply, k.kind, k.name, standing)
		if !p.note(change, true) {
			continue
		}
		if p.next[k] = stamp; acts(change) {
			if err := set(name, true); err != nil {
				return err
			}
		}
	}
	for name, managedBy := range unwanted {
		if managedBy != source {
			continue
		}
		change := reconcile.Unwanted(p.apply, kindBlock, ref(name), reconcile.Standing{})
		if s.Unsaid.Blocks {
			reconcile.MayBeCutOff(change, "it would lift the block by omission", "list the blocked tools in brackets without it, as in []")
		}
		if !p.note(change, false) {
			continue
		}
		if err := set(name, false); err != nil {
			return err
		}
	}
	return nil
}
