module github.com/toolcrib/toolcrib/test

go 1.26.0

require (
	github.com/toolcrib/toolcrib/internal v0.0.0
	github.com/toolcrib/toolcrib/pkg v0.0.0
)

replace (
	github.com/toolcrib/toolcrib/internal => ../internal
	github.com/toolcrib/toolcrib/pkg => ../pkg
)
