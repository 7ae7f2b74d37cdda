package catalog

import (
	"context"

	"github.com/google/uuid"

	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
)

// CloseBotSessions has every replica close the sessions of deleted bots. It is safe to repeat.
func (c *Client) CloseBotSessions(ctx context.Context, bots uuid.UUIDs) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	_, err := c.peer.CloseBotSessions(ctx, &catalogv1.CloseBotSessionsRequest{BotUids: bots.Strings()})
	if err != nil {
		return unavailable(err)
	}
	return nil
}
