module github.com/toolcrib/toolcrib/services/policy

go 1.26.0

require (
	github.com/toolcrib/toolcrib/internal v0.0.0
	github.com/toolcrib/toolcrib/pkg v0.0.0
)

require (
	cel.dev/cel-go v0.33.4 // indirect
	github.com/hashicorp/golang-lru/v2 v2.0.7 // indirect
)

replace (
	github.com/toolcrib/toolcrib/internal => ../../internal
	github.com/toolcrib/toolcrib/pkg => ../../pkg
)
