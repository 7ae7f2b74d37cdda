// Command toolcrib-policy serves policy: bots, grants, review and the audit
// trail. It is the bots' only door to tools.
package main

import (
	"github.com/toolcrib/toolcrib/internal/serve"
)

type cli struct {
	serve.Common
	Serve  serveCommand  `cmd:"" default:"withargs" help:"Serve policy. This is the default."`
	Apply  applyCommand  `cmd:"" help:"Apply a config file, or an MCP client's, through a running policy service. Exits with 3 on a conflict."`
	Export exportCommand `cmd:"" help:"Print a running policy service's config."`
}

func main() {
	serve.Main("toolcrib-policy", "The toolcrib policy service: it decides which bot may call which tool, and keeps the audit trail.", &cli{})
}
