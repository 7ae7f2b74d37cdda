// Package slots bounds the work that bots have under way on a replica.
//
// Nothing queues: a request that finds no slot is refused at once. No bot and no
// server may hold more slots than are left free, so one alone gets half at most,
// and however many are slow or greedy, some stay free for the others.
package slots

import (
	"sync"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/telemetry"
)

// What a request costs, in slots.
const (
	Call = 1
	// List reads more, and holds a database connection of its own.
	List = 2
	// BytesPerSlot of arguments cost one more.
	BytesPerSlot = 32 << 10
)

var inUse = telemetry.Gauge("slots_in_use", "Slots that bots' requests hold, out of --slots.")

// Options are the operator's limit.
type Options struct {
	Slots int `default:"1024" help:"How much bots may have under way on this replica: a call is 1 slot, plus 1 for each 32 KiB of arguments, and a list or a search is 2. One bot or server gets half at most."`
}

// Pool is a replica's slots.
type Pool struct {
	size int

	mu            sync.Mutex
	free          int
	bots, servers map[string]int
}

// New returns a Pool.
func New(opts Options) *Pool {
	return &Pool{size: opts.Slots, free: opts.Slots, bots: map[string]int{}, servers: map[string]int{}}
}

// Take takes slots for a bot, and for a server unless that is empty.
func (p *Pool) Take(bot, server string, n int) (release func(), err error) {
	// Any one request must be able to run.
	n = min(n, max(1, p.size/2))
	p.mu.Lock()
	defer p.mu.Unlock()
	switch left := p.free - n; {
	case left < 0:
		return nil, overloaded("this replica has no room")
	case p.bots[bot] > max(0, left-n):
		return nil, overloaded("this bot has too much under way")
	case server != "" && p.servers[server] > max(0, left-n):
		return nil, overloaded("too many calls are waiting for this server")
	}
	p.move(bot, server, n)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.move(bot, server, -n)
	}, nil
}

func (p *Pool) move(bot, server string, n int) {
	p.free -= n
	inUse.WithLabelValues().Set(float64(p.size - p.free))
	add(p.bots, bot, n)
	add(p.servers, server, n)
}

func add(held map[string]int, key string, n int) {
	if held[key] += n; held[key] == 0 {
		delete(held, key)
	}
}

func overloaded(why string) error {
	return apierr.Overloaded.Errorf("%s (--slots), so nothing was done; try again shortly", why)
}
