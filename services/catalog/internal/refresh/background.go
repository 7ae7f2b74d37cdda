package refresh

import (
	"context"
	"sync"
	"time"

	"github.com/toolcrib/toolcrib/internal/loop"
)

const tick = 250 * time.Millisecond

// Run refreshes lists ahead of expiry and retries failures, until ctx ends. It
// leaves half of the slots to reads. Unresponsive servers queue apart, since each
// of their retries may take the whole listing time-out.
func (r *Refresher) Run(ctx context.Context) {
	var queues sync.WaitGroup
	queues.Go(func() { r.serveDue(ctx, false, max(1, cap(r.slots)/2)) })
	queues.Go(func() { r.serveDue(ctx, true, cap(r.unresponsiveSlots)) })
	loop.Every(ctx, surveyInterval, "counting servers", r.survey)
	queues.Wait()
}

func (r *Refresher) serveDue(ctx context.Context, unresponsive bool, atOnce int) {
	busy := make(chan struct{}, atOnce)
	loop.Every(ctx, tick, "finding servers to refresh", func(ctx context.Context) error {
		due, err := r.store.DueServers(ctx, unresponsive, int32(4*atOnce))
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
