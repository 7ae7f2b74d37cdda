package watch

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/services/policy/internal/decide"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

const (
	pollInterval = 200 * time.Millisecond
	// joinDelay lets watchers that arrive together share their first poll.
	joinDelay   = 10 * time.Millisecond
	pollTimeout = 10 * time.Second
	botsPerRead = 200
)

// Hub polls for a replica's watchers.
type Hub struct {
	store   *store.Store
	decider *decide.Decider
	joined  chan struct{}

	mu       sync.Mutex
	watchers map[*Watcher]bool
	stopped  error

	// These belong to Run.
	bots        map[decide.Subject]*bot
	generations map[uuid.UUID]uuid.UUID
}

// bot is a state, and what it was worked out from.
type bot struct {
	state   State
	stamp   string
	servers []uuid.UUID
	timed   bool
}

// NewHub returns a Hub, which needs Run.
func NewHub(db *store.Store, decider *decide.Decider) *Hub {
	return &Hub{store: db, decider: decider, joined: make(chan struct{}, 1), watchers: map[*Watcher]bool{}}
}

// Watch follows bots until ctx ends.
func (h *Hub) Watch(ctx context.Context, subjects ...decide.Subject) *Watcher {
	w := &Watcher{subjects: subjects, news: make(chan struct{}, 1), latest: map[string]State{}, sent: map[string]State{}}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watchers[w], w.err = true, h.stopped
	signal(h.joined)
	context.AfterFunc(ctx, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.watchers, w)
	})
	return w
}

// Run polls until ctx ends, and then ends every watch.
func (h *Hub) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
		case <-time.After(pollInterval):
		case <-h.joined:
			time.Sleep(joinDelay)
		}
		h.mu.Lock()
		if ctx.Err() != nil {
			h.stopped = apierr.ShuttingDown.Errorf("this replica is stopping; open the stream again")
		}
		watchers, err := slices.Collect(maps.Keys(h.watchers)), h.stopped
		h.mu.Unlock()

		stopped, known := err != nil, h.bots
		if h.bots = nil; !stopped && len(watchers) > 0 {
			err = h.poll(context.WithoutCancel(ctx), watchers, known)
		}
		for _, w := range watchers {
			w.tell(h.bots, err)
		}
		if stopped {
			return
		}
	}
}

// poll fills h.bots with the subjects whose state it can vouch for. Stamps are
// read before tools, so a change in between is seen next time.
func (h *Hub) poll(ctx context.Context, watchers []*Watcher, known map[decide.Subject]*bot) error {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	subjects, ids := map[decide.Subject]bool{}, map[string]bool{}
	for _, w := range watchers {
		for _, s := range w.subjects {
			subjects[s], ids[clean.Text(s.BotID)] = true, true
		}
	}
	stamps, moved, err := h.readStamps(ctx, slices.Collect(maps.Keys(ids)))
	if err != nil {
		return err
	}
	h.bots = make(map[decide.Subject]*bot, len(subjects))
	var outdated []decide.Subject
	for s := range subjects {
		if b := known[s]; b != nil && b.stamp == stamps[s.BotID] && !b.timed && !slices.ContainsFunc(b.servers, moved) {
			h.bots[s] = b
		} else {
			outdated = append(outdated, s)
		}
	}
	for some := range slices.Chunk(outdated, botsPerRead) {
		answers, err := h.decider.OffersFor(ctx, some)
		if err != nil {
			return err
		}
		for i, s := range some {
			h.bots[s] = newBot(s.BotID, stamps[s.BotID], answers[i])
		}
	}
	return nil
}

func (h *Hub) readStamps(ctx context.Context, ids []string) (stamps map[string]string, moved func(server uuid.UUID) bool, err error) {
	bots, err := h.store.BotStamps(ctx, ids)
	if err != nil {
		return nil, nil, err
	}
	servers, err := h.store.ServerGenerations(ctx)
	if err != nil {
		return nil, nil, err
	}
	stamps = make(map[string]string, len(bots))
	for _, b := range bots {
		stamps[b.ID] = b.Stamp
	}
	before, now := h.generations, make(map[uuid.UUID]uuid.UUID, len(servers))
	for _, s := range servers {
		now[s.UID] = s.Generation
	}
	h.generations = now
	return stamps, func(uid uuid.UUID) bool {
		generation, exists := now[uid]
		return !exists || generation != before[uid]
	}, nil
}

func newBot(id, stamp string, answer decide.Answer) *bot {
	b := &bot{state: State{BotID: id, Reason: apierr.ReasonOf(answer.Refusal)}, stamp: stamp}
	if answer.Refusal == nil {
		b.state.Etag = answer.Offers.Etag()
	}
	for _, offer := range answer.Offers {
		b.servers, b.timed = append(b.servers, uuid.MustParse(offer.List.Server.GetUid())), b.timed || offer.Timed
	}
	return b
}
