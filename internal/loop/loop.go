// Package loop runs background jobs.
package loop

import (
	"context"
	"log/slog"
	"time"
)

// Every runs a background job now and then at intervals, until ctx ends. It
// logs when the job starts to fail and when it recovers, not every failure.
func Every(ctx context.Context, interval time.Duration, what string, job func(context.Context) error) {
	failing := false
	for {
		err := job(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil && !failing {
			slog.WarnContext(ctx, what+" failed; will keep trying", "error", err)
		} else if err == nil && failing {
			slog.InfoContext(ctx, what+" works again")
		}
		failing = err != nil
		if Sleep(ctx, interval) != nil {
			return
		}
	}
}

// Sleep waits for d, or returns ctx's error as soon as it has one.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
