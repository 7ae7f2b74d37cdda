package auth

import (
	"context"
	"time"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/loop"
)

// recheckInterval is how soon a stream ends after its token does.
const recheckInterval = 500 * time.Millisecond

// While returns a context that ends, with the refusal as its cause, once admit
// refuses. An outage is no refusal.
func While(ctx context.Context, admit func(context.Context) error) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	// Every stream asks on the same beat, so that they share their queries.
	beat := func() time.Duration { return time.Until(time.Now().Truncate(recheckInterval).Add(recheckInterval)) }
	first := time.AfterFunc(beat(), func() {
		for slept := error(nil); slept == nil; slept = loop.Sleep(ctx, beat()) {
			if refusal := apierr.As(admit(ctx)); refusal != nil {
				cancel(refusal)
			}
		}
	})
	return ctx, func(cause error) {
		first.Stop()
		cancel(cause)
	}
}
