package decide

import (
	"context"
	"slices"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/batch"
	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/internal/toolref"
	"github.com/toolcrib/toolcrib/internal/wire"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/catalog"
	"github.com/toolcrib/toolcrib/services/policy/internal/holder"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

// Decider gathers cases and decides them.
type Decider struct {
	store     *store.Store
	catalog   *catalog.Client
	defaults  store.Defaults
	standings *batch.Group[standingKey, []store.StandingsRow]
}

// New returns a Decider.
func New(db *store.Store, client *catalog.Client, defaults store.Defaults) *Decider {
	d := &Decider{store: db, catalog: client, defaults: defaults}
	d.standings = batch.New(d.readStandings)
	return d
}

// Subject is the bot that a request acts for.
type Subject struct {
	BotID string
	// BotUID is set when a token names the bot, which must then be that very
	// bot and not a successor.
	BotUID string
	User   string
}

func (s Subject) is(uid uuid.UUID) bool { return s.BotUID == "" || s.BotUID == uid.String() }

// Question asks whether a bot may use one thing.
type Question struct {
	Subject
	Kind string
	// Ref may be an alias, for an mcp tool.
	Ref string
	// Arguments is a JSON object, or empty if they are not known.
	Arguments string
	// ExpectedDigest, if set, must be the tool's.
	ExpectedDigest string
	// Cached lets an allow rest on a cached list. The caller must then have the
	// catalog verify the digest.
	Cached bool
}

// Decision is the answer to a Question.
type Decision struct {
	// Refusal is nil if it is allowed.
	Refusal *apierr.Error
	BotUID  uuid.UUID
	// Ref is the tool as far as it could be worked out.
	Ref    toolref.Ref
	Server *catalogv1.ServerStatus
	Tool   *catalogv1.Tool
	// Reviewed says that the server is under review.
	Reviewed bool
}

type standingKey struct {
	botID, kind, ref, wildcard, name string
}

func (d *Decider) readStandings(ctx context.Context, keys []standingKey) ([][]store.StandingsRow, error) {
	var p store.StandingsParams
	for i, k := range keys {
		p.Places = append(p.Places, int32(i))
		p.BotIds, p.Kinds, p.Refs = append(p.BotIds, k.botID), append(p.Kinds, k.kind), append(p.Refs, k.ref)
		p.Wildcards, p.Names = append(p.Wildcards, k.wildcard), append(p.Names, k.name)
	}
	rows, err := d.store.Standings(ctx, p)
	answers := make([][]store.StandingsRow, len(keys))
	for _, row := range rows {
		answers[row.Place] = append(answers[row.Place], row)
	}
	return answers, err
}

// Decide answers a question. An error means that there is no answer.
func (d *Decider) Decide(ctx context.Context, q Question) (Decision, error) {
	// Text that PostgreSQL refuses must not fail the batch that it joins.
	key := standingKey{botID: clean.Text(q.BotID), kind: q.Kind, ref: clean.Text(q.Ref)}
	var ref toolref.Ref
	if q.Kind == store.KindMCP {
		var err error
		if ref, err = d.resolve(ctx, key.botID, q.Ref); err != nil {
			return Decision{Ref: ref}, err
		}
		key.ref, key.wildcard, key.name = ref.String(), ref.All().String(), ref.Name
	}
	rows, err := d.standings.Do(ctx, key)
	if err == nil && (len(rows) == 0 || !q.is(rows[0].BotUID)) {
		err = holder.NotFound(store.KindBot, q.BotID)
	}
	if err != nil {
		return Decision{Ref: ref}, err
	}
	s := standing{q, ref, rows}
	uids := s.servers()
	if len(uids) == 0 || rows[0].Disabled {
		return s.decide(uuid.Nil, nil)
	}

	if list := d.catalog.Cached(uids[0]); list != nil && len(uids) == 1 {
		if decision, err := s.decide(uids[0], list); err == nil && decision.Refusal == nil {
			if q.Cached {
				return decision, nil
			}
			if unchanged, err := d.catalog.Unchanged(ctx, list); unchanged || err != nil {
				return decision, err
			}
		}
	}
	lists, err := d.catalog.Stored(ctx, uids)
	if err != nil {
		return s.decideWithoutCatalog(err)
	}
	decision, err := s.decideAmong(lists)
	if err != nil || !decision.Server.GetStale() || !restsOnList(decision.Refusal) {
		return decision, err
	}
	if lists, err = d.catalog.Fresh(ctx, uids, wire.DefaultMaxWait); err != nil {
		return decision, err
	}
	return s.decideAmong(lists)
}

// restsOnList reports whether a newer list could overturn the refusal.
func restsOnList(refusal *apierr.Error) bool {
	return refusal != nil && slices.Contains([]apierr.Reason{
		apierr.MCPToolUnknown, apierr.UpstreamUnavailable, apierr.NeedsAuthorization, apierr.ToolPendingReview, apierr.DigestMismatch,
	}, refusal.Reason)
}

// standing is policy's side of a question. Its rows may name more than one
// server uid, while a gone server's grants wait to be released.
type standing struct {
	question Question
	ref      toolref.Ref
	rows     []store.StandingsRow
}

func (s standing) servers() []uuid.UUID {
	var uids []uuid.UUID
	for _, row := range s.rows {
		if row.ServerUID.Valid && !slices.Contains(uids, row.ServerUID.UUID) {
			uids = append(uids, row.ServerUID.UUID)
		}
	}
	return uids
}

// decideAmong decides for the one uid, if any, that still exists.
func (s standing) decideAmong(lists catalog.Lists) (Decision, error) {
	for uid, list := range lists {
		return s.decide(uid, list)
	}
	return s.decide(uuid.Nil, nil)
}

// decideWithoutCatalog gives the refusals that no list could overturn.
func (s standing) decideWithoutCatalog(unavailable error) (Decision, error) {
	if slices.ContainsFunc(s.rows, func(row store.StandingsRow) bool { return !row.Quarantined && !s.blocked(row) }) {
		return Decision{BotUID: s.rows[0].BotUID, Ref: s.ref}, unavailable
	}
	return s.decide(s.rows[0].ServerUID.UUID, nil)
}

func (s standing) blocked(row store.StandingsRow) bool {
	return toolref.NewBlocks(s.ref.Server, row.BlockPatterns...).Covers(s.ref.Name)
}

// decide counts only the grants made for the server with this uid. Those of the
// other kinds have the nil uid.
func (s standing) decide(uid uuid.UUID, list *catalog.List) (Decision, error) {
	q, first := s.question, s.rows[0]
	c := Case{Bot: Bot{first.BotUID, q.BotID, first.Labels, first.Disabled}, User: q.User, Now: first.Now, Arguments: q.Arguments}
	for _, row := range s.rows {
		if row.Ref != "" && row.ServerUID.UUID == uid {
			c.Grants = append(c.Grants, Terms{row.Expired, row.Condition, row.ProfileCondition})
			c.Restrictions = Restrictions{
				Quarantined:    row.Quarantined,
				Blocked:        s.blocked(row),
				Review:         row.Review,
				ApprovedDigest: row.ApprovedDigest,
				Effect:         store.ParseEffect(row.Effect),
			}
		}
	}
	if list != nil {
		c.Server = list.Server
		c.setTool(list.Tool(s.ref.Name), c.Restrictions)
	}
	decision := Decision{BotUID: first.BotUID, Ref: s.ref, Server: c.Server, Tool: c.Tool, Reviewed: c.Review}
	blockers, err := c.Blockers()
	switch {
	case len(blockers) > 0:
		decision.Refusal = c.refusal(blockers[0], q.Ref)
	case err == nil && q.ExpectedDigest != "" && q.ExpectedDigest != c.Tool.GetDigest():
		decision.Refusal = apierr.DigestMismatch.Errorf("the definition of %q is not the one that expected_digest names; list the tools again", q.Ref)
	}
	return decision, err
}
