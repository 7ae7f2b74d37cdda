package catalog

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/toolcrib/toolcrib/internal/toolref"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
)

// List is one server's whole tool list at one moment. It is shared, so nothing
// in it may be changed.
type List struct {
	Server  *catalogv1.ServerStatus
	Version string
	// Tools are in name order.
	Tools []*catalogv1.Tool

	// since is an event that had already happened when the list was read.
	since string
}

// Tool returns the tool with this name, or nil.
func (l *List) Tool(name string) *catalogv1.Tool {
	i, found := slices.BinarySearchFunc(l.Tools, name, func(t *catalogv1.Tool, name string) int { return strings.Compare(t.GetName(), name) })
	if !found {
		return nil
	}
	return l.Tools[i]
}

// Aliased returns the ref of the tool with this alias. A nil List has none.
func (l *List) Aliased(alias string) (toolref.Ref, bool) {
	if l != nil {
		for _, tool := range l.Tools {
			if tool.GetAlias() == alias {
				return toolref.Ref{Server: tool.GetServerId(), Name: tool.GetName()}, true
			}
		}
	}
	return toolref.Ref{}, false
}

// Lists holds a list for each server that exists.
type Lists map[uuid.UUID]*List

// Sorted returns the uids in the order of their servers' ids.
func (ls Lists) Sorted() []uuid.UUID {
	return slices.SortedFunc(maps.Keys(ls), func(a, b uuid.UUID) int {
		return strings.Compare(ls[a].Server.GetId(), ls[b].Server.GetId())
	})
}

// Cached returns the list last seen of a server, or nil. It may be outdated.
func (c *Client) Cached(uid uuid.UUID) *List { return c.cache.get(uid) }

// Unchanged reports whether the catalog says that nothing has happened since a
// list was read. Its server's health and staleness may have changed all the same.
func (c *Client) Unchanged(ctx context.Context, list *List) (bool, error) {
	last, err := c.lastEvents.Do(ctx, struct{}{})
	return last != "" && last == list.since, err
}

func (c *Client) readLastEvent(ctx context.Context, askers []struct{}) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	resp, err := c.peer.GetLastEvent(ctx, &catalogv1.GetLastEventRequest{})
	if err != nil {
		return nil, unavailable(err)
	}
	c.lastEvent.Store(new(resp.GetCursor()))
	return slices.Repeat([]string{resp.GetCursor()}, len(askers)), nil
}

// Stored returns the servers' lists as the catalog has them now.
func (c *Client) Stored(ctx context.Context, uids []uuid.UUID) (Lists, error) {
	if len(uids) != 1 {
		return c.read(ctx, uids, nil)
	}
	list, err := c.shared.Do(ctx, uids[0])
	if err != nil || list == nil {
		return nil, err
	}
	return Lists{uids[0]: list}, nil
}

// Fresh is Stored, after the catalog has had maxWait to refresh stale servers.
func (c *Client) Fresh(ctx context.Context, uids []uuid.UUID, maxWait time.Duration) (Lists, error) {
	return c.read(ctx, uids, durationpb.New(maxWait))
}

func (c *Client) readShared(ctx context.Context, uids []uuid.UUID) ([]*List, error) {
	lists, err := c.read(ctx, uids, nil)
	answers := make([]*List, len(uids))
	for i, uid := range uids {
		answers[i] = lists[uid]
	}
	return answers, err
}

func (c *Client) read(ctx context.Context, uids []uuid.UUID, maxWait *durationpb.Duration) (Lists, error) {
	if len(uids) == 0 {
		return nil, nil
	}
	req, since := &catalogv1.ReadListsRequest{MaxWait: maxWait}, *c.lastEvent.Load()
	// Held here, since the cache may drop a list before the answer comes.
	held := make(Lists, len(uids))
	for _, uid := range uids {
		if _, asked := held[uid]; !asked {
			held[uid] = cmp.Or(c.cache.get(uid), &List{})
			req.Servers = append(req.Servers, &catalogv1.ReadListsRequest_Held{Uid: uid.String(), ListVersion: held[uid].Version})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout+maxWait.AsDuration())
	defer cancel()
	stream, err := c.peer.ReadLists(ctx, req)
	if err != nil {
		return nil, unavailable(err)
	}

	lists := make(Lists, len(held))
	for {
		msg, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, unavailable(err)
		}
		uid, err := uuid.Parse(msg.GetServer().GetUid())
		if err != nil {
			return nil, err
		}
		list := &List{Server: msg.GetServer(), Version: msg.GetListVersion(), Tools: compact(msg.GetTools()), since: since}
		if old := held[uid]; old != nil && old.Version == list.Version {
			list.Tools = old.Tools
		}
		lists[uid] = list
		c.cache.put(uid, list)
	}
	for uid := range held {
		if lists[uid] == nil {
			c.cache.drop(uid)
		}
	}
	return lists, nil
}
