package apply

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/reconcile"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	toolcribv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/config"
	"github.com/toolcrib/toolcrib/services/policy/internal/grant"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

func (p *pass) applyGrants(ctx context.Context) error {
	live, err := p.liveGrants(ctx)
	if err != nil {
		return err
	}
	doomed := p.unwantedHolders()
	for id, result := range p.results {
		doomed[key{kindServer, id}] = result.GetChange()
	}

	var put []config.Grant
	for _, h := range p.doc.Holders {
		for _, g := range h.Grants {
			if target := targetOf(g.Grant); doomed[target].GetAction() == reconcile.Remove {
				return apierr.InvalidConfig.Errorf("%s: cannot grant %q: the document no longer has the %s %q, and pruning would remove it", g.At, g.GetRef(), target.kind, target.name)
			}
			name := config.GrantName(g.Grant)
			g.Grant = p.decideGrant(key{h.Kind, h.ID}, g, live[name])
			if g.Grant != nil {
				put = append(put, g)
			}
			delete(live, name)
		}
	}
	if _, err := grant.Revoke(ctx, p.q, p.decideRevokes(live)); err != nil {
		return err
	}
	return p.putGrants(ctx, put)
}

// decideRevokes returns those to revoke of the grants that the config lacks. The list
// of a bot or profile that it declares replaces the source's grants, without pruning.
func (p *pass) decideRevokes(lacking map[string]*policyv1.Grant) (revoke []*policyv1.Grant) {
	declared := map[key]bool{}
	for _, h := range p.doc.Holders {
		declared[key{h.Kind, h.ID}] = true
	}
	for name, g := range lacking {
		if g.GetManagedBy() != p.apply.GetSource() {
			continue
		}
		decide := reconcile.Unwanted
		if declared[holderOf(g)] {
			decide = reconcile.Dropped
		}
		if p.note(decide(p.apply, kindGrant, name, p.grantStanding(name, g)), true) {
			revoke = append(revoke, g)
		}
	}
	return revoke
}

// goingWith returns a change for each grant that goes with something that is pruned.
func goingWith(pruned *toolcribv1.Change, released grant.Released) (changes []*toolcribv1.Change) {
	for _, g := range released.All {
		changes = append(changes, &toolcribv1.Change{
			Kind:    kindGrant,
			Name:    config.GrantName(g),
			Action:  reconcile.Remove,
			Message: fmt.Sprintf("it goes with the %s %q", pruned.GetKind(), pruned.GetName()),
		})
	}
	return changes
}

// liveGrants returns the locked holders' grants by name, but for those of gone servers.
func (p *pass) liveGrants(ctx context.Context) (map[string]*policyv1.Grant, error) {
	uids := make([]uuid.UUID, 0, len(p.holders))
	for _, h := range p.holders {
		uids = append(uids, h.UID)
	}
	rows, err := p.q.GrantsOfHolders(ctx, uids)
	live := make(map[string]*policyv1.Grant, len(rows))
	for _, row := range rows {
		if g := grant.Describe(row); p.uids[grant.ServerID(g)] == row.ServerUID.UUID {
			live[config.GrantName(g)] = g
		}
	}
	return live, err
}

func holderOf(g *policyv1.Grant) key {
	if g.GetProfileId() != "" {
		return key{store.KindProfile, g.GetProfileId()}
	}
	return key{store.KindBot, g.GetBotId()}
}

func targetOf(g *policyv1.Grant) key {
	if kind := grant.Kind(g.GetKind()); kind != store.KindMCP {
		return key{kind, g.GetRef()}
	}
	return key{kindServer, grant.ServerID(g)}
}

// decideGrant returns the grant to write, if any. old is nil if it does not exist.
func (p *pass) decideGrant(by key, wanted config.Grant, old *policyv1.Grant) *policyv1.Grant {
	g := wanted.Grant
	k := key{kindGrant, config.GrantName(g)}
	standing := p.grantStanding(k.name, old)
	if old.GetCondition() != g.GetCondition() {
		standing.Differs = append(standing.Differs, "condition")
	}
	if !expiry(old).Equal(expiry(g)) {
		standing.Differs = append(standing.Differs, "expire_time")
	}
	change := reconcile.Wanted(p.apply, k.kind, k.name, standing)
	guardGrant(change, wanted, old)
	for _, party := range []key{by, targetOf(g)} {
		// It is not the one that the config means.
		if why := p.unusable[party]; why != "" && acts(change) {
			change.Action, change.Message = reconcile.Conflict, why
		}
	}
	if p.scope == narrowing && old != nil {
		g = intersection(old, g)
	}
	if !p.note(change, old != nil && terms(g) != terms(old)) {
		return nil
	}
	if p.next[k] = terms(g); !acts(change) {
		return nil
	}
	return g
}

// guardGrant keeps a document that may have been cut off from widening a grant by
// what it lacks. old is nil if the grant does not exist.
func guardGrant(change *toolcribv1.Change, wanted config.Grant, old *policyv1.Grant) {
	const noCondition = `write condition: "true"`
	stored := strings.TrimSpace(old.GetCondition())
	given := strings.TrimSpace(wanted.GetCondition())
	switch unsaid := wanted.Unsaid; {
	case old == nil && unsaid.Rest && unsaid.Condition:
		reconcile.MayBeCutOff(change, "it ends inside this new grant, which has no condition", noCondition+", or put the grant in braces")
	case unsaid.Condition && stored != "" && stored != "true":
		reconcile.MayBeCutOff(change, "it would lift the grant's condition by omission", noCondition)
	case unsaid.RestOfCondition && given != stored && strings.HasPrefix(stored, given):
		reconcile.MayBeCutOff(change, "it ends with only the first part of the grant's condition", "quote the condition")
	}
	if wanted.Unsaid.ExpireTime && old.GetExpireTime() != nil {
		reconcile.MayBeCutOff(change, "it would lift the grant's expiry by omission", "write expire_time: never")
	}
}

// intersection returns g with terms that allow only what both old and g do. They
// hold while the servers change.
func intersection(old, g *policyv1.Grant) *policyv1.Grant {
	const maxCondition = 4096
	both := proto.CloneOf(g)
	if expiry(old).Before(expiry(g)) {
		both.ExpireTime = old.GetExpireTime()
	}
	// A condition may end in a comment.
	switch was, and := old.GetCondition(), "\n) && ("+g.GetCondition()+"\n)"; {
	case was == "" || was == g.GetCondition():
	case g.GetCondition() == "" || strings.HasSuffix(was, and):
		both.Condition = was
	case len(was)+len(and) >= maxCondition:
		both.Condition = "false"
	default:
		both.Condition = "(" + was + and
	}
	return both
}

func (p *pass) grantStanding(name string, g *policyv1.Grant) reconcile.Standing {
	s := reconcile.Standing{Applied: p.applied[key{kindGrant, name}]}
	if g != nil {
		s.Stamp, s.ManagedBy = terms(g), g.GetManagedBy()
	}
	return s
}

var never = time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)

// expiry is as precise as the database.
func expiry(g *policyv1.Grant) time.Time {
	if g.GetExpireTime() == nil {
		return never
	}
	return g.GetExpireTime().AsTime().Truncate(time.Microsecond)
}

// terms is stored, so its form cannot change.
func terms(g *policyv1.Grant) string {
	sum := sha256.Sum256(fmt.Append(nil, expiry(g).UnixMicro(), " ", g.GetCondition()))
	return fmt.Sprintf("%x", sum[:12])
}

func (p *pass) putGrants(ctx context.Context, wanted []config.Grant) error {
	grants := make([]*policyv1.Grant, len(wanted))
	for i, g := range wanted {
		if grants[i] = g.Grant; targetOf(g.Grant).kind == kindServer && p.uids[grant.ServerID(g.Grant)] == uuid.Nil {
			return apierr.ServerNotRegistered.Errorf("%s: cannot grant %q: no server %q is registered, or in the document", g.At, g.GetRef(), grant.ServerID(g.Grant))
		}
	}
	rows, err := p.Grants.Put(ctx, p.q, grants, p.uids, true)
	if i, ok := grant.RefusedIndex(err); ok {
		return apierr.ReasonOf(err).Errorf("%s: %s", wanted[i].At, apierr.As(err).Message)
	} else if err != nil {
		return err
	}
	ids := make([]int64, len(rows))
	for i, row := range rows {
		ids[i] = row.ID
	}
	return p.q.ManageGrants(ctx, p.apply.GetSource(), ids)
}
