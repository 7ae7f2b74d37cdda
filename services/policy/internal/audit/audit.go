// Package audit keeps the append-only trail of changes, refusals and calls.
//
// A change's record is written in the change's transaction, and a call's is
// committed before the tool is called, so nothing happens off the trail.
package audit

import (
	"context"
	"fmt"
	"slices"

	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

// The types of record. Bots and profiles add "<kind>.created", ".updated" and
// ".deleted", and the catalog's events keep their own types.
const (
	ServerRemoved        = "server.removed"
	ServerQuarantined    = "server.quarantined"
	ServerUnquarantined  = "server.unquarantined"
	TrustChanged         = "trust.changed"
	ToolApproved         = "tool.approved"
	ToolBlocked          = "tool.blocked"
	ToolUnblocked        = "tool.unblocked"
	EffectSet            = "effect.set"
	GrantCreated         = "grant.created"
	GrantReplaced        = "grant.replaced"
	GrantRefused         = "grant.refused"
	GrantRevoked         = "grant.revoked"
	GrantReleased        = "grant.released"
	GrantWithdrawn       = "grant.withdrawn"
	PolicyResumed        = "policy.resumed"
	ConfigApplied        = "config.applied"
	TokenCreated         = "token.created"
	TokenRevoked         = "token.revoked"
	AuthorizationRefused = "authorization.refused"
	CallRefused          = "call.refused"
	CallStarted          = "call.started"
	CallFinished         = "call.finished"
)

// The outcomes of a call.
const (
	OutcomeOK        = "ok"
	OutcomeToolError = "tool_error"
	OutcomeTooLarge  = "result_too_large"
	OutcomeNotRun    = "not_run"
	OutcomeUnknown   = "unknown"
)

// Event is one record. Without a Time, it gets the database's. Its text must be
// free of NUL.
type Event = policyv1.AuditEvent

// Append adds records in the name of ctx's principal. q may be a transaction. Each
// record that can narrow access is also logged, once it is committed.
func Append(ctx context.Context, q *store.Queries, events ...*Event) error {
	if len(events) == 0 {
		return nil
	}
	// This comes first because newRow takes the events apart.
	lines := narrowingLines(ctx, events)
	rows := make([]row, len(events))
	for i, event := range events {
		var err error
		if rows[i], err = newRow(ctx, event); err != nil {
			return err
		}
	}
	if _, err := insert(ctx, q, rows); err != nil {
		return fmt.Errorf("appending to the audit trail: %w", err)
	}
	q.AfterCommit(func(confirmed bool) { logNarrowing(ctx, lines, confirmed) })
	return nil
}

// insert writes the rows in one statement, and says what became of each.
func insert(ctx context.Context, q *store.Queries, rows []row) ([]Admission, error) {
	var p store.AppendAuditParams
	var grounds store.FailedGroundsParams
	for i := range rows {
		rows[i].addTo(&p)
		grounds.Add(rows[i].grounds)
	}
	p.Untils = grounds.Untils
	p.BotTokenIds = grounds.TokenIds
	p.Places = grounds.Places
	p.Uids = grounds.Uids
	p.Generations = grounds.Generations

	result, err := q.AppendAudit(ctx, p)
	written := make([]Admission, len(rows))
	for i, r := range rows {
		switch {
		case slices.Contains(result.Failed, int32(i+1)):
			written[i] = GroundsFailed
		case r.requestKey != nil && !slices.Contains(result.Claimed, r.callID):
			written[i] = Duplicate
		default:
			written[i] = Admitted
		}
	}
	return written, err
}
