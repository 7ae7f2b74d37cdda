package store

import (
	"context"

	"github.com/google/uuid"
)

// FirstSight marks a catalog event as seen, and reports whether it was not already.
func (q *Queries) FirstSight(ctx context.Context, eventID string) (bool, error) {
	id, err := uuid.Parse(eventID)
	if err != nil {
		return false, err
	}
	added, err := q.SeeEvent(ctx, id)
	return added > 0, err
}
