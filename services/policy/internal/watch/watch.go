// Package watch tells streams when bots' tools change.
//
// One loop on each replica polls for all of its watchers. It reads cheap stamps,
// and works out again the tools of only those bots whose stamp, or one of whose
// servers, has moved. It never waits for a watcher: each keeps the latest state.
package watch

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/services/policy/internal/decide"
)

// State is how a bot's tools stand.
type State struct {
	BotID string
	Etag  string
	// Reason is set in place of Etag for a bot that is suspended or gone.
	Reason apierr.Reason
}

// Watcher follows some bots. Next is for one goroutine at a time.
type Watcher struct {
	subjects []decide.Subject
	news     chan struct{}

	mu           sync.Mutex
	latest, sent map[string]State
	err          error
}

// Next waits for states that it has not returned yet: at first, all of them.
func (w *Watcher) Next(ctx context.Context) ([]State, error) {
	for {
		if states, err := w.take(); len(states) > 0 || err != nil {
			return states, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-w.news:
		}
	}
}

func (w *Watcher) take() (states []State, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(w.latest)) {
		if state := w.latest[id]; state != w.sent[id] {
			w.sent[id], states = state, append(states, state)
		}
	}
	if len(states) > 0 {
		return states, nil
	}
	return nil, w.err
}

// tell records how each subject stands, or else why that is not known.
func (w *Watcher) tell(bots map[decide.Subject]*bot, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	changed := false
	for _, s := range w.subjects {
		switch b := bots[s]; {
		case b == nil:
			w.err, changed = err, true
		case b.state != w.latest[s.BotID]:
			w.latest[s.BotID], changed = b.state, true
		}
	}
	if changed {
		signal(w.news)
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
