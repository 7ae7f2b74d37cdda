package api

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/loop"
	"github.com/toolcrib/toolcrib/internal/pg"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/services/catalog/internal/store"
)

const (
	eventsPerRead = 100
	watchInterval = 200 * time.Millisecond
)

func (s *catalogService) WatchEvents(req *catalogv1.WatchEventsRequest, stream catalogv1.CatalogService_WatchEventsServer) error {
	for after := req.GetAfter(); ; {
		events, err := s.eventsAfter(stream.Context(), after)
		if err != nil {
			return err
		}
		for _, event := range events {
			if err := stream.Send(&catalogv1.WatchEventsResponse{Event: event}); err != nil {
				return err
			}
			after = event.GetCursor()
		}
		if len(events) < eventsPerRead {
			if err := loop.Sleep(stream.Context(), watchInterval); err != nil {
				return err
			}
		}
	}
}

func (s *peerService) ListEvents(ctx context.Context, req *catalogv1.ListEventsRequest) (*catalogv1.ListEventsResponse, error) {
	events, err := s.eventsAfter(ctx, req.GetAfter())
	return &catalogv1.ListEventsResponse{Events: events}, err
}

func (s *peerService) GetLastEvent(ctx context.Context, _ *catalogv1.GetLastEventRequest) (*catalogv1.GetLastEventResponse, error) {
	last, err := s.Store.LastEvent(ctx)
	if pg.NoRows(err) {
		return &catalogv1.GetLastEventResponse{}, nil
	}
	return &catalogv1.GetLastEventResponse{Cursor: cursorOf(last.Number, last.ID)}, err
}

func cursorOf(number int64, id uuid.UUID) string {
	return strconv.FormatInt(number, 10) + "." + id.String()
}

// eventsAfter checks the cursor every time. A restored log uses its numbers
// again, and only the random id shows that it is another event's.
func (p Parts) eventsAfter(ctx context.Context, cursor string) ([]*catalogv1.Event, error) {
	var number int64
	if cursor != "" {
		digits, idText, _ := strings.Cut(cursor, ".")
		id, err := uuid.Parse(idText)
		if err == nil {
			number, err = strconv.ParseInt(digits, 10, 64)
		}
		if err != nil {
			return nil, apierr.CursorInvalid.Errorf("after: this is not the cursor of an event; leave it empty to start at the beginning")
		}
		if exists, err := p.Store.EventExists(ctx, number, id); err != nil {
			return nil, err
		} else if !exists {
			return nil, apierr.CursorInvalid.Errorf("the event log does not hold this cursor, so the catalog's database was restored or replaced; start again without one")
		}
	}
	rows, err := p.Store.EventsAfter(ctx, number, eventsPerRead)
	events := make([]*catalogv1.Event, len(rows))
	for i := range rows {
		events[i] = eventProto(&rows[i])
	}
	return events, err
}

func eventProto(e *store.Event) *catalogv1.Event {
	if e == nil {
		return nil
	}
	return &catalogv1.Event{
		Cursor: cursorOf(e.Number, e.ID), Id: e.ID.String(), Type: e.Type, Time: timestamppb.New(e.Time),
		Actor:    &catalogv1.Actor{Principal: e.Principal, TokenId: e.TokenID},
		ServerId: e.ServerID, ServerUid: e.ServerUID.String(), Added: e.Added, Removed: e.Removed, Changed: e.Changed, Fields: e.Fields,
		UserId: e.UserID, CredentialCount: e.CredentialCount,
	}
}
