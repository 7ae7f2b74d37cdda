package apply

import (
	"context"
	"fmt"
	"maps"

	"github.com/toolcrib/toolcrib/internal/reconcile"
	"github.com/toolcrib/toolcrib/internal/wire"
	toolcribv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/config"
	"github.com/toolcrib/toolcrib/services/policy/internal/grant"
	"github.com/toolcrib/toolcrib/services/policy/internal/holder"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

func (p *pass) lockHolders(ctx context.Context) error {
	ids := map[string][]string{}
	for _, h := range p.doc.Holders {
		ids[h.Kind] = append(ids[h.Kind], h.ID)
		for _, g := range h.Grants {
			kind := grant.Kind(g.GetKind())
			ids[kind] = append(ids[kind], g.GetRef())
		}
	}
	rows, err := p.q.LockSourceHolders(ctx, ids[store.KindBot], ids[store.KindProfile], p.apply.GetSource())
	p.holders = make(map[key]store.Holder, len(rows))
	for _, h := range rows {
		p.holders[key{h.Kind, h.ID}] = h
	}
	return err
}

func (p *pass) holderStanding(k key) reconcile.Standing {
	h, exists := p.holders[k]
	if !exists {
		return reconcile.Standing{Applied: p.applied[k]}
	}
	return reconcile.Standing{Stamp: wire.Etag(h.UID, h.Revision), Applied: p.applied[k], ManagedBy: h.ManagedBy}
}

func (p *pass) applyHolders(ctx context.Context) error {
	for _, wanted := range p.doc.Holders {
		if err := p.applyHolder(ctx, wanted); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) applyHolder(ctx context.Context, wanted config.Holder) (err error) {
	k, source := key{wanted.Kind, wanted.ID}, p.apply.GetSource()
	h, exists := p.holders[k]
	standing := p.holderStanding(k)
	standing.Differs = differences(h, wanted)
	change := reconcile.Wanted(p.apply, k.kind, k.name, standing)
	// A suspension by hand is not lifted even if the file says so outright.
	if h.Disabled && h.DisabledBy != "" && wanted.Unsaid.Disabled {
		reconcile.MayBeCutOff(change, "it would enable the bot by omission", "write disabled: false")
	}
	if change.GetAction() == reconcile.Conflict && h.ManagedBy != source {
		p.unusable[k] = "its " + k.kind + " is in conflict"
	}
	if !p.note(change, exists && wanted.Disabled && !h.Disabled) {
		return nil
	}
	settings := holder.Settings{Description: wanted.Description, Labels: wanted.Labels, Disabled: wanted.Disabled, DisabledBy: source}
	if p.scope == narrowing {
		// Labels can meet a condition.
		settings.Labels = h.Labels
	}
	if h.Disabled && h.DisabledBy == "" {
		settings.Disabled, settings.DisabledBy = true, ""
	}
	if settings.Disabled != wanted.Disabled {
		change.Action, change.Message = reconcile.Conflict, "it was suspended by hand, which only UpdateBot lifts; any other settings are applied"
	}
	switch {
	case !exists:
		h, err = holder.Create(ctx, p.q, k.kind, k.name, settings)
	case change.GetAction() != reconcile.Nothing:
		if err = p.q.ManageHolder(ctx, h.UID, source); err == nil {
			h, err = holder.Update(ctx, p.q, h, settings)
		}
	}
	p.holders[k], p.next[k] = h, wire.Etag(h.UID, h.Revision)
	return err
}

func differences(h store.Holder, wanted config.Holder) (fields []string) {
	if h.Description != wanted.Description {
		fields = append(fields, "description")
	}
	if !maps.Equal(h.Labels, wanted.Labels) {
		fields = append(fields, "labels")
	}
	if h.Disabled != wanted.Disabled {
		fields = append(fields, "disabled")
	}
	return fields
}

// unwantedHolders decides about those that the source manages and the config lacks.
func (p *pass) unwantedHolders() map[key]*toolcribv1.Change {
	others := maps.Clone(p.holders)
	for _, h := range p.doc.Holders {
		delete(others, key{h.Kind, h.ID})
	}
	changes := map[key]*toolcribv1.Change{}
	for k, h := range others {
		if h.ManagedBy != p.apply.GetSource() {
			continue
		}
		standing := p.holderStanding(k)
		if h.Disabled && h.DisabledBy == "" {
			standing.Applied = ""
		}
		changes[k] = reconcile.Unwanted(p.apply, k.kind, k.name, standing)
	}
	return changes
}

func (p *pass) pruneHolders(ctx context.Context) error {
	for k, change := range p.unwantedHolders() {
		if !p.note(change, true) {
			continue
		}
		released, err := grant.DeleteHolder(ctx, p.q, k.kind, k.name)
		if err != nil {
			return fmt.Errorf("pruning the %s %q: %w", k.kind, k.name, err)
		}
		for _, gone := range goingWith(change, released) {
			p.note(gone, true)
		}
	}
	return nil
}
