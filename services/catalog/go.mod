module github.com/toolcrib/toolcrib/services/catalog

go 1.26.0

require (
	github.com/toolcrib/toolcrib/internal v0.0.0
	github.com/toolcrib/toolcrib/pkg v0.0.0
)

require (
	github.com/mark3labs/mcp-go v1.10.0 // indirect
	golang.org/x/net v0.65.0 // indirect
)

replace (
	github.com/toolcrib/toolcrib/internal => ../../internal
	github.com/toolcrib/toolcrib/pkg => ../../pkg
)
