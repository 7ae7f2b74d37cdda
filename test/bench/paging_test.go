package bench

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/test/internal/rig"
)

const (
	manyServers = 2000
	narrowTools = 20
)

// paging compares a bot that holds many small servers with one that holds a tenth
// of them. It has a stack of its own, which keeps those servers out of the other figures.
func paging(b *testing.B, e echo, f *figures) {
	l := startLoad(b, e)
	each(b, manyServers, func(ctx context.Context, n int) error {
		server := rig.AtURL(fmt.Sprint("s", n), string(e)+"/narrow")
		resp, err := l.Catalog.CreateServer(ctx, &catalogv1.CreateServerRequest{Server: server})
		return check(err, resp.GetServer().GetToolCount() == narrowTools)
	})
	l.addBotOfServers("many", manyServers)
	l.addBotOfServers("tenth", manyServers/10)
	l.PolicyDB.Exec("VACUUM ANALYZE")
	l.CatalogDB.Exec("VACUUM ANALYZE")

	for _, reading := range []struct {
		name string
		of   func(bot string, tools int) operation
	}{
		{"list_tools", l.listTools},
		{"list_access", l.listAccess},
		{"search_tools", l.searchTools},
	} {
		many := reading.of("many", manyServers*narrowTools)
		tenth := reading.of("tenth", manyServers/10*narrowTools)
		require.NoError(b, many(b.Context()), "warming the caches")
		for range rounds {
			small := run(b, 1, roundLength/8, tenth).ms(0.5)
			wait := l.profile(reading.name, roundLength/2)
			large := run(b, 1, roundLength/2, many).ms(0.5)
			wait()
			f.add(reading.name+"_growth_ratio", large/small)
			f.add(reading.name+"_40000_ms", large)
		}
	}
}

func (l *load) addBotOfServers(bot string, servers int) {
	l.Bot(bot)
	grants := make([]*policyv1.Grant, servers)
	for n := range grants {
		grants[n] = &policyv1.Grant{BotId: bot, Ref: fmt.Sprintf("s%d/*", n)}
	}
	for some := range slices.Chunk(grants, 1000) {
		_, err := l.Policy.BatchCreateGrants(l.b.Context(), &policyv1.BatchCreateGrantsRequest{Grants: some})
		require.NoError(l.b, err)
	}
}

// listTools reads all pages of a bot's tools.
func (l *load) listTools(bot string, tools int) operation {
	return allPages(tools, func(ctx context.Context, token string) (int, string, error) {
		resp, err := l.runtime.ListTools(ctx, &policyv1.ListToolsRequest{BotId: bot, PageToken: token})
		return len(resp.GetTools()), resp.GetNextPageToken(), err
	})
}

// listAccess reads all pages of a bot's access.
func (l *load) listAccess(bot string, tools int) operation {
	return allPages(tools, func(ctx context.Context, token string) (int, string, error) {
		resp, err := l.Policy.ListAccess(ctx, &policyv1.ListAccessRequest{BotId: bot, PageToken: token})
		return len(resp.GetAccess()), resp.GetNextPageToken(), err
	})
}

// searchTools asks for words that every tool has, and a number that one in each server has.
func (l *load) searchTools(bot string, _ int) operation {
	return func(ctx context.Context) error {
		resp, err := l.runtime.SearchTools(ctx, &policyv1.SearchToolsRequest{BotId: bot, Query: "look up record 7"})
		return check(err, len(resp.GetTools()) == 10 && resp.GetTools()[0].GetName() == "tool_7")
	}
}

// allPages follows page tokens to the end, and expects that many items in all.
func allPages(want int, page func(ctx context.Context, token string) (items int, next string, err error)) operation {
	return func(ctx context.Context) error {
		total := 0
		token := ""
		for {
			items, next, err := page(ctx, token)
			total += items
			if err != nil || next == "" {
				return check(err, total == want)
			}
			token = next
		}
	}
}
