package catalog

import (
	"context"
	"time"

	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/dns"

	"github.com/toolcrib/toolcrib/internal/loop"
)

// resolveInterval is how soon a new catalog replica is used.
const resolveInterval = 5 * time.Second

func init() { dns.SetMinResolutionInterval(time.Second) }

// pollingDNS resolves a name again and again. gRPC does so only when it loses a
// connection, and then at most twice a minute, so it would miss a scale-up and
// could fall behind a rolling restart.
type pollingDNS struct{ resolver.Builder }

func (b pollingDNS) Build(target resolver.Target, conn resolver.ClientConn, opts resolver.BuildOptions) (resolver.Resolver, error) {
	r, err := b.Builder.Build(target, conn, opts)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for loop.Sleep(ctx, resolveInterval) == nil {
			r.ResolveNow(resolver.ResolveNowOptions{})
		}
	}()
	return poller{r, stop}, nil
}

type poller struct {
	resolver.Resolver
	stop func()
}

func (p poller) Close() {
	p.stop()
	p.Resolver.Close()
}
