package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/reconcile"
	"github.com/toolcrib/toolcrib/internal/toolref"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/config"
	"github.com/toolcrib/toolcrib/services/policy/internal/review"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

// liveEffects returns the effects that are set on the locked servers.
func (p *pass) liveEffects(ctx context.Context) (map[uuid.UUID][]store.Effect, error) {
	rows, err := p.q.Effects(ctx, slices.Collect(maps.Keys(p.servers)))
	if err != nil {
		return nil, fmt.Errorf("reading the servers' effects: %w", err)
	}
	effects := map[uuid.UUID][]store.Effect{}
	for _, row := range rows {
		effects[row.ServerUID] = append(effects[row.ServerUID], row)
	}
	return effects, nil
}

func (p *pass) applyEffects(ctx context.Context, s config.Server, server *store.Server, rows []store.Effect) error {
	live := make(map[string]*store.Effect, len(rows))
	for i, row := range rows {
		live[row.Name] = &rows[i]
	}
	for _, name := range slices.Sorted(maps.Keys(s.Effects)) {
		if err := p.applyEffect(ctx, server, name, s.Effects[name], live[name]); err != nil {
			return err
		}
	}
	for _, row := range rows {
		_, wanted := s.Effects[row.Name]
		if wanted || row.ManagedBy != p.apply.GetSource() {
			continue
		}
		change := reconcile.Unwanted(p.apply, kindEffect, toolref.Ref{Server: server.ID, Name: row.Name}.String(), reconcile.Standing{})
		if s.Unsaid.Effects {
			reconcile.MayBeCutOff(change, "it would lift the effect by omission", "give tool_effects in braces without it, as in {}")
		}
		if !p.note(change, false) {
			continue
		}
		if err := p.setEffect(ctx, server, row.Name, catalogv1.Effect_EFFECT_UNSPECIFIED); err != nil {
			return err
		}
	}
	return nil
}

// applyEffect applies one effect of the config. old is nil if the tool has none set.
func (p *pass) applyEffect(ctx context.Context, server *store.Server, name string, effect catalogv1.Effect, old *store.Effect) error {
	k := key{kindEffect, toolref.Ref{Server: server.ID, Name: name}.String()}
	change := reconcile.Wanted(p.apply, k.kind, k.name, p.effectStanding(k, server, effect, old))
	if acts(change) {
		change.Message = "to " + config.EffectWord(effect)
	}
	// Without an old effect the server's claim holds, which may be anything.
	narrows := effect == catalogv1.Effect_EFFECT_DESTRUCTIVE || (old != nil && effect > effectOf(*old))
	if !p.note(change, narrows) {
		return nil
	}
	p.next[k] = effectStamp(server, effect, p.apply.GetSource())
	if !acts(change) {
		return nil
	}
	return p.setEffect(ctx, server, name, effect)
}

func (p *pass) effectStanding(k key, server *store.Server, wanted catalogv1.Effect, old *store.Effect) reconcile.Standing {
	var s reconcile.Standing
	// What the source set on an earlier server of this id says nothing about this one.
	if strings.HasPrefix(p.applied[k], server.UID.String()) {
		s.Applied = p.applied[k]
	}
	if old == nil {
		return s
	}
	s.Stamp = effectStamp(server, effectOf(*old), old.ManagedBy)
	s.ManagedBy = old.ManagedBy
	// An admin who sets the source's effect becomes its owner. That is a change by
	// hand, which takes force and not adopt.
	if old.ManagedBy == "" && s.Applied != "" {
		s.ManagedBy = p.apply.GetSource()
	}
	if effectOf(*old) != wanted {
		s.Differs = []string{"effect"}
	}
	return s
}

func (p *pass) setEffect(ctx context.Context, server *store.Server, name string, effect catalogv1.Effect) error {
	_, err := review.SetEffect(ctx, p.q, server, review.Effect{
		Name:   name,
		Effect: effect,
		Reason: "config " + p.apply.GetSource(),
		Source: p.apply.GetSource(),
	})
	return err
}

// effectStamp is stored, so its form cannot change.
func effectStamp(server *store.Server, effect catalogv1.Effect, setBy string) string {
	return fmt.Sprintf("%s %s %s", server.UID, effect, setBy)
}

func effectOf(row store.Effect) catalogv1.Effect {
	return catalogv1.Effect(catalogv1.Effect_value[row.Effect])
}
