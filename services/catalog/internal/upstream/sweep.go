package upstream

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/services/catalog/internal/egress"
)

const (
	minRestartDelay = 500 * time.Millisecond
	maxRestartDelay = 30 * time.Second
	// crashMemory is how long a process must stay up for its record to clear.
	crashMemory = 2 * maxRestartDelay
)

// crash is the record of a process that keeps ending.
type crash struct {
	count int
	at    time.Time
	cause *Failure
}

func (c crash) again(cause *Failure) crash { return crash{c.count + 1, time.Now(), cause} }

// wait returns a Failure while the process must not be started. One crash is
// no pattern, and costs no wait.
func (c crash) wait() *Failure {
	if c.count < 2 {
		return nil
	}
	left := time.Until(c.at.Add(min(minRestartDelay<<min(c.count-2, 10), maxRestartDelay)))
	if left <= 0 {
		return nil
	}
	return c.cause.prefixed("after %d failures, the process is not restarted for another %v: ", c.count, left.Round(time.Millisecond))
}

func (p *Pool) forgetCrashes(key Key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.crashes, key)
}

// Sweep closes what is idle or dead, and what was opened for settings that are
// no longer current, as happens when another replica changes or deletes a
// server. versions returns the settings version of each server that exists.
func (p *Pool) Sweep(ctx context.Context, versions func(context.Context, []uuid.UUID) (map[uuid.UUID]int64, error)) error {
	defer p.reportRestarts()
	held := map[uuid.UUID]bool{}
	p.retireIf(func(e *entry) bool {
		held[e.key.UID] = true
		return e.users == 0 && time.Since(e.lastUsed) > p.opts.IdleTimeout
	})
	if len(held) == 0 {
		return nil
	}
	current, err := versions(ctx, slices.Collect(maps.Keys(held)))
	if err != nil {
		return err
	}
	p.retireIf(func(e *entry) bool {
		version, exists := current[e.key.UID]
		return held[e.key.UID] && (!exists || e.key.Version < version)
	})
	return nil
}

// SweepCredentials closes what carries a credential that has been replaced or
// deleted. existing returns those of the ids that have not.
func (p *Pool) SweepCredentials(ctx context.Context, existing func(context.Context, []uuid.UUID) ([]uuid.UUID, error)) error {
	gone := map[uuid.UUID]bool{}
	p.mu.Lock()
	for key := range p.entries {
		gone[key.Credential] = true
	}
	p.mu.Unlock()
	if delete(gone, uuid.Nil); len(gone) == 0 {
		return nil
	}
	current, err := existing(ctx, slices.Collect(maps.Keys(gone)))
	if err != nil {
		return err
	}
	for _, id := range current {
		delete(gone, id)
	}
	p.retireIf(func(e *entry) bool { return gone[e.key.Credential] })
	return nil
}

func (p *Pool) retireIf(unwanted func(*entry) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	inUse := map[egress.TLS]bool{}
	for _, e := range p.entries {
		switch {
		case e.dead() && e.users == 0:
			p.retireDead(e)
		case unwanted(e):
			p.retire(e, replaced)
		default:
			inUse[e.tls] = true
		}
	}
	// A dropped transport's connections close as they time out.
	maps.DeleteFunc(p.transports, func(settings egress.TLS, _ *egress.Transport) bool { return !inUse[settings] })
	maps.DeleteFunc(p.crashes, func(_ Key, c crash) bool { return time.Since(c.at) > crashMemory })
}

// Close ends every session and process, and waits for them. Nothing may be
// using the pool.
func (p *Pool) Close() {
	p.stop()
	p.retireIf(func(*entry) bool { return true })
	p.closing.Wait()
}
