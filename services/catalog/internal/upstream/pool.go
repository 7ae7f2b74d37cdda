package upstream

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/telemetry"
	"github.com/toolcrib/toolcrib/services/catalog/internal/egress"
)

// Pool holds this replica's sessions and processes.
type Pool struct {
	opts        Options
	network     egress.Network
	listChanged func(server uuid.UUID)

	life    context.Context
	stop    context.CancelFunc
	closing sync.WaitGroup

	mu      sync.Mutex
	entries map[Key]*entry
	// open counts what is not closed yet, retired entries included.
	open    map[kind]int
	crashes map[Key]crash
	endings *simplelru.LRU[owner, ending]
	// restarted holds the servers whose lists are yet to be made stale.
	restarted map[uuid.UUID]bool
	// transports are shared by all the sessions with the same TLS settings.
	transports map[egress.TLS]*egress.Transport
}

var openSessions = telemetry.Gauge("sessions", "Open MCP sessions, by kind: http or stdio.", "kind")

type kind string

const (
	httpSession  kind = "http"
	stdioProcess kind = "stdio"
)

type entry struct {
	key     Key
	kind    kind
	secrets *secrets
	tls     egress.TLS
	// ready is closed once session or failure is set.
	ready   chan struct{}
	session *session
	failure *Failure

	// An anonymous session is one that its server cannot tell from any other, so
	// all owners can share it.
	anonymous bool
	// called says that a tool may have run in the session, and left state there.
	called   bool
	reviewed reviewed
	users    int
	lastUsed time.Time
	// A retired entry takes no new users, and closes when the last one leaves.
	retired bool
}

// NewPool returns an empty pool. listChanged is called when a server says that
// its tools have changed, before the request that saw it returns.
func NewPool(opts Options, network egress.Network, listChanged func(server uuid.UUID)) *Pool {
	p := &Pool{
		opts: opts, network: network, listChanged: listChanged,
		entries: map[Key]*entry{}, open: map[kind]int{}, crashes: map[Key]crash{}, transports: map[egress.TLS]*egress.Transport{},
	}
	p.restarted = map[uuid.UUID]bool{}
	p.endings, _ = simplelru.NewLRU[owner, ending](maxEndings, nil) // It fails only for a size below one.
	p.life, p.stop = context.WithCancel(context.Background())
	return p
}

// purpose is what a session is used for.
type purpose int

const (
	callUse purpose = iota
	listingUse
)

// use runs fn on the server's session. If fn finds the session gone, all who find
// so share one new session, and fn runs once more unless it may have run a tool.
// The error is a *Failure or an *apierr.Error.
func (p *Pool) use(ctx context.Context, server Server, why purpose, fn func(*entry) *Failure) error {
	defer p.reportRestarts()
	for retried := false; ; retried = true {
		e, err := p.acquire(server)
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			p.release(e, why, nil)
			return Classify(context.Cause(ctx)).notSent()
		case <-e.ready:
		}
		if e.failure != nil {
			p.release(e, why, nil)
			return e.failure
		}
		f := fn(e)
		p.release(e, why, f)
		if f == nil {
			return nil
		}
		harmless := why == listingUse || f.Delivery == NotSent
		if !f.sessionGone || !harmless || retried {
			return f
		}
	}
}

func (p *Pool) acquire(server Server) (*entry, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.entries[server.Key]
	if shared := p.entries[server.shared()]; e == nil && shared != nil && shared.anonymous && !shared.dead() {
		e = shared
	}
	if e != nil && e.dead() {
		p.retireDead(e)
		e = nil
	}
	if err := p.refuseIfLost(server.Key); err != nil {
		return nil, err
	}
	if e == nil {
		var err error
		if e, err = p.add(server); err != nil {
			return nil, err
		}
	}
	e.users++
	e.secrets.advance(server.Token)
	return e, nil
}

// release ends one use of an entry. f is how that failed, or nil.
func (p *Pool) release(e *entry, why purpose, f *Failure) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.users--
	e.lastUsed = time.Now()
	switch {
	case e.retired:
		p.retire(e, replaced)
	case e.dead() && why == callUse && (f == nil || f.Delivery == NotSent):
		p.retireDead(e)
	case e.dead() || (f != nil && f.sessionGone):
		// Whoever was calling has been told by the failure.
		p.retire(e, replaced)
		if why == callUse {
			p.suspectRestart(e.key.UID)
		}
	}
}

// retireDead retires an entry that has died with no call to notice it.
func (p *Pool) retireDead(e *entry) {
	how := replaced
	if e.kind == stdioProcess {
		how = lost
	}
	p.retire(e, how)
	if e.failure == nil {
		p.suspectRestart(e.key.UID)
	}
}

// add starts to open a session, which goes on if its first user gives up.
func (p *Pool) add(server Server) (*entry, error) {
	if p.life.Err() != nil {
		return nil, apierr.ShuttingDown.Errorf("this catalog replica is stopping; try again")
	}
	if f := p.crashes[server.Key].wait(); f != nil {
		return nil, f.notSent()
	}
	target, err := server.Target()
	if f, ok := errors.AsType[*Failure](err); ok {
		return nil, f.notSent()
	}
	if err != nil {
		return nil, err
	}
	hidden := newSecrets(target, server.Token)
	d := &dialer{opts: p.opts, target: target, secrets: hidden, listChanged: func() { p.listChanged(server.UID) }}
	e := &entry{key: server.Key, kind: stdioProcess, secrets: hidden, ready: make(chan struct{}), users: 1}
	if target.HTTP != nil {
		e.kind, e.tls = httpSession, target.HTTP.TLS
		if d.http, err = p.transport(e.tls); err != nil {
			return nil, fail(failTLS, "TLS: %v", err).notSent()
		}
	}
	if err := p.makeRoom(e.kind); err != nil {
		return nil, err
	}
	p.entries[e.key] = e
	p.count(e.kind, 1)

	p.closing.Go(func() {
		ctx, cancel := context.WithTimeoutCause(p.life, p.opts.HandshakeTimeout,
			fail(failTimeout, "the server did not finish the handshake within %v (--handshake-timeout)", p.opts.HandshakeTimeout))
		defer cancel()
		s, f := d.connect(ctx)
		if e.session = s; f != nil {
			// Whatever became of the handshake, no tool was called.
			e.failure = f.notSent()
		}
		if f == nil && s.anonymous() {
			p.share(e)
		}
		close(e.ready)
		p.release(e, listingUse, nil)
	})
	return e, nil
}

// share lets later owners use an anonymous session, in place of opening their own.
func (p *Pool) share(e *entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.anonymous = true; !e.retired && p.entries[e.key.shared()] == nil {
		delete(p.entries, e.key)
		e.key = e.key.shared()
		p.entries[e.key] = e
	}
}

func (p *Pool) transport(settings egress.TLS) (*egress.Transport, error) {
	if t, ok := p.transports[settings]; ok {
		return t, nil
	}
	t, err := p.network.Transport(settings)
	if err == nil {
		p.transports[settings] = t
	}
	return t, err
}

func (p *Pool) count(k kind, delta int) {
	p.open[k] += delta
	openSessions.WithLabelValues(string(k)).Set(float64(p.open[k]))
}

func (p *Pool) makeRoom(k kind) error {
	limit, flag := p.opts.MaxSessions, "--max-sessions"
	if k == stdioProcess {
		limit, flag = p.opts.MaxProcesses, "--max-processes"
	}
	if p.open[k] < limit {
		return nil
	}
	var idlest *entry
	for _, e := range p.entries {
		if e.kind == k && e.users == 0 && (idlest == nil || e.lastUsed.Before(idlest.lastUsed)) {
			idlest = e
		}
	}
	if idlest == nil {
		return apierr.Overloaded.Errorf("all %d of this catalog replica's sessions of this kind are in use (%s); try again", limit, flag)
	}
	p.retire(idlest, lost)
	return nil
}

// retire may be called again for an entry that still has users.
func (p *Pool) retire(e *entry, how ending) {
	if !e.retired {
		e.retired = true
		p.noteEnd(e, how)
		delete(p.entries, e.key)
		if e.kind == stdioProcess && e.dead() {
			p.crashes[e.key] = p.crashes[e.key].again(e.cause())
		}
	}
	if e.users == 0 {
		p.count(e.kind, -1)
		if e.session != nil {
			p.closing.Go(e.session.close)
		}
	}
}

func (e *entry) dead() bool {
	select {
	case <-e.ready:
		return e.failure != nil || e.session.life.Err() != nil
	default:
		return false
	}
}

func (e *entry) cause() *Failure {
	if e.failure != nil {
		return e.failure
	}
	return e.session.ended()
}
