package audit

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/auth"
	"github.com/toolcrib/toolcrib/internal/page"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

type position struct {
	Time time.Time
	ID   int64
}

// chunk bounds memory, since a record with its arguments can be large.
const chunk = 100

var endOfTime = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// List returns a page of the trail, newest first.
func (t *Trail) List(ctx context.Context, req *policyv1.ListAuditEventsRequest) (*policyv1.ListAuditEventsResponse, error) {
	p, err := page.Open[position](req)
	if err != nil {
		return nil, err
	}
	start, err := bound("start_time", req.GetStartTime(), time.Time{})
	if err != nil {
		return nil, err
	}
	end, err := bound("end_time", req.GetEndTime(), endOfTime)
	if err != nil {
		return nil, err
	}
	t.Flush()
	filter := store.AuditBeforeParams{
		BeforeTime: p.After.Time, BeforeID: p.After.ID, StartTime: start,
		Type: req.GetType(), Principal: req.GetPrincipal(), TokenID: auth.TokenID(req.GetTokenId()), UserID: req.GetUserId(),
		BotID: req.GetBotId(), ServerID: req.GetServerId(), CallID: req.GetCallId(),
	}
	if p.First {
		filter.BeforeTime = end
	}

	resp := &policyv1.ListAuditEventsResponse{}
	err = t.store.Snapshot(ctx, func(q *store.Queries) error {
		key, err := q.AuditDigestKey(ctx)
		if err != nil {
			return fmt.Errorf("reading the key for digests: %w", err)
		}
		for {
			filter.MaxRows = min(chunk, p.Limit())
			rows, err := q.AuditBefore(ctx, filter)
			if err != nil {
				return err
			}
			events, err := describe(ctx, q, key, rows)
			if err != nil {
				return err
			}
			for i, event := range events {
				filter.BeforeTime, filter.BeforeID = rows[i].Time, rows[i].ID
				if !p.Add(position{rows[i].Time, rows[i].ID}, event) {
					return nil
				}
				resp.Events = append(resp.Events, event)
			}
			if len(rows) < int(filter.MaxRows) {
				return nil
			}
		}
	})
	resp.NextPageToken = p.Token()
	return resp, err
}

// bound rounds up to the microseconds that records have. Rounding down would let
// in a record from before the start, and leave out one from before the end.
func bound(field string, t *timestamppb.Timestamp, unset time.Time) (time.Time, error) {
	if t == nil {
		return unset, nil
	} else if !t.IsValid() {
		return unset, apierr.InvalidArgument.Errorf("%s is not a valid time", field)
	}
	return t.AsTime().Add(time.Microsecond - 1).Truncate(time.Microsecond), nil
}

func describe(ctx context.Context, q *store.Queries, key digestKey, rows []store.Audit) ([]*Event, error) {
	var started []string
	for _, r := range rows {
		if r.Type == CallStarted {
			started = append(started, r.CallID)
		}
	}
	finished, err := q.CallOutcomes(ctx, started)
	if err != nil {
		return nil, err
	}
	outcomes := map[string]string{}
	for _, call := range finished {
		outcomes[call.CallID] = call.Outcome
	}

	events := make([]*Event, len(rows))
	for i, r := range rows {
		e := &Event{}
		if err := protojson.Unmarshal(r.Details, e); err != nil {
			return nil, err
		}
		e.Id, e.Time, e.Type, e.Principal, e.TokenId = strconv.FormatInt(r.ID, 10), timestamppb.New(r.Time), r.Type, r.Principal, r.TokenID
		e.UserId, e.BotId, e.ServerId, e.CallId = r.UserID, r.BotID, r.ServerID, r.CallID
		e.ArgumentsDigest = key.show(e.GetArgumentsDigest())
		e.ResultDigest = key.show(e.GetResultDigest())
		if r.Type == CallStarted {
			e.Outcome = cmp.Or(outcomes[r.CallID], OutcomeUnknown)
		}
		events[i] = e
	}
	return events, nil
}
