package refresh

import (
	"context"
	"log/slog"
	"time"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/loop"
)

const (
	tick = 250 * time.Millisecond

	markTimeout = 5 * time.Second
	// GuessDelay is how long the background leaves a mark that rests on reading
	// an error message. A read does not wait that long.
	GuessDelay = 5 * time.Second
)

// Run refreshes lists ahead of expiry and retries failures, until ctx ends. It
// leaves half of the slots to reads.
func (r *Refresher) Run(ctx context.Context) {
	busy := make(chan struct{}, max(1, r.opts.RefreshConcurrency/2))
	loop.Every(ctx, tick, "finding servers to refresh", func(ctx context.Context) error {
		due, err := r.store.DueServers(ctx, int32(4*cap(busy)))
		for _, s := range due {
			select {
			case busy <- struct{}{}:
			case <-ctx.Done():
				return nil
			}
			f := r.share(s.UID, want{s.Attempts, s.Marks})
			go func() {
				<-f.done
				<-busy
			}()
		}
		return err
	})
}

// Mark makes a server's list stale, and has the background list it after delay.
// The news comes only once, so if the database is away it keeps trying.
func (r *Refresher) Mark(uid uuid.UUID, delay time.Duration) {
	mark := func() error {
		ctx, cancel := context.WithTimeout(r.life, markTimeout)
		defer cancel()
		return r.store.Mark(ctx, delay, uid)
	}
	err := mark()
	if err == nil || r.life.Err() != nil {
		return
	}
	if _, trying := r.unmarked.LoadOrStore(uid, true); trying {
		return
	}
	slog.Warn("cannot mark a tool list stale; will keep trying", "uid", uid, "error", err)
	go func() {
		defer r.unmarked.Delete(uid)
		for err != nil && loop.Sleep(r.life, time.Second) == nil {
			err = mark()
		}
	}()
}
