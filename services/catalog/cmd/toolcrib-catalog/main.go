// Command toolcrib-catalog serves the catalog: MCP servers, their secrets, their
// tools and their health.
package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/loop"
	"github.com/toolcrib/toolcrib/internal/pg"
	"github.com/toolcrib/toolcrib/internal/reload"
	"github.com/toolcrib/toolcrib/internal/serve"
	"github.com/toolcrib/toolcrib/internal/size"
	"github.com/toolcrib/toolcrib/services/catalog/internal/api"
	"github.com/toolcrib/toolcrib/services/catalog/internal/egress"
	"github.com/toolcrib/toolcrib/services/catalog/internal/invoke"
	"github.com/toolcrib/toolcrib/services/catalog/internal/refresh"
	"github.com/toolcrib/toolcrib/services/catalog/internal/registry"
	"github.com/toolcrib/toolcrib/services/catalog/internal/seal"
	"github.com/toolcrib/toolcrib/services/catalog/internal/store"
	"github.com/toolcrib/toolcrib/services/catalog/internal/upstream"
)

type cli struct {
	serve.Common
	Serve serveCommand `cmd:"" default:"withargs" help:"Serve the catalog. This is the default."`
}

func main() {
	serve.Main("toolcrib-catalog", "The toolcrib catalog: it registers MCP servers, keeps their tool lists true, and alone speaks to them.", &cli{})
}

type serveCommand struct {
	Listen          string           `default:"127.0.0.1:7401" group:"Serving" help:"Address to serve gRPC on."`
	Serving         serve.Flags      `embed:"" group:"Serving"`
	MaxRequestBytes size.Bytes       `default:"16MiB" group:"Serving" help:"Largest request. Keep it above policy's --max-arguments-bytes."`
	Database        pg.Options       `embed:"" group:"Storage"`
	SealingKeyFile  string           `required:"" placeholder:"FILE" group:"Storage" help:"Keys that seal secrets: 32 random bytes in base64 on each line. The first seals, and all open. Read again when it changes."`
	AllowLoopback   bool             `group:"MCP servers" help:"Let servers be on this host's loopback addresses."`
	Upstream        upstream.Options `embed:"" group:"MCP servers"`
	Refresh         refresh.Options  `embed:"" group:"Freshness"`
}

const sweepInterval = 500 * time.Millisecond

func (c *serveCommand) Run(ctx context.Context) error {
	ring, err := reload.File(c.SealingKeyFile, seal.ParseRing)
	if err != nil {
		return fmt.Errorf("--sealing-key-file: %w", err)
	}
	server, err := serve.Listen(ctx, c.Listen, c.Serving)
	if err != nil {
		return err
	}
	db, err := store.Open(ctx, c.Database)
	if err != nil {
		return err
	}
	defer db.Close()
	servers := &registry.Registry{Store: db, Ring: ring.Get, AllowsCommand: c.Upstream.AllowsCommand}
	if err := servers.CheckKeys(ctx); err != nil {
		return err
	}

	var refresher *refresh.Refresher
	network := egress.FromEnvironment(egress.Guard{AllowLoopback: c.AllowLoopback})
	pool := upstream.NewPool(c.Upstream, network, func(uid uuid.UUID) { refresher.Mark(uid, 0) })
	defer pool.Close()
	refresher = refresh.New(c.Refresh, c.Upstream.MaxJSONDepth, servers, pool)
	defer refresher.Close()

	var background sync.WaitGroup
	defer background.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	background.Go(func() { refresher.Run(ctx) })
	background.Go(func() {
		loop.Every(ctx, sweepInterval, "closing outdated sessions", func(ctx context.Context) error { return pool.Sweep(ctx, servers.Versions) })
	})

	parts := api.Parts{Store: db, Registry: servers, Refresher: refresher, Invoker: invoke.New(servers, refresher, pool)}
	return server.Serve(ctx, serve.Service{Register: parts.Register, Ping: db.Ping, MaxRequestBytes: int(c.MaxRequestBytes)})
}
