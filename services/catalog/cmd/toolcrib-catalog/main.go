// Command toolcrib-catalog serves the catalog: MCP servers, their secrets, their
// tools and their health.
package main

import (
	"github.com/toolcrib/toolcrib/internal/serve"
)

type cli struct {
	serve.Common
	Serve  serveCommand  `cmd:"" default:"withargs" help:"Serve the catalog. This is the default."`
	Reseal resealCommand `cmd:"" help:"Seal every stored secret with the first key of the file. The catalog may be serving."`
}

func main() {
	serve.Main("toolcrib-catalog", "The toolcrib catalog: it registers MCP servers, keeps their tool lists true, and alone speaks to them.", &cli{})
}
