package upstream

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"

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
	users     int
	lastUsed  time.Time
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
	p.life, p.stop = context.WithCancel(context.Background())
	return p
}

// use runs fn on the server's session. If fn finds that the server has
// forgotten the session, all who find so share one new session, and fn runs
// once more. The error is a *Failure or an *apierr.Error.
func (p *Pool) use(ctx context.Context, server Server, fn func(*entry) *Failure) error {
	for retried := false; ; retried = true {
		e, err := p.acquire(server)
		if err != nil {
			return err
		}
		var f *Failure
		select {
		case <-ctx.Done():
			p.release(e, false)
			return Classify(context.Cause(ctx))
		case <-e.ready:
		}
		if e.failure != nil {
			p.release(e, false)
			return e.failure
		}
		f = fn(e)
		p.release(e, f != nil && f.sessionGone)
		if f == nil {
			return nil
		}
		if !f.sessionGone || retried {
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
		p.retire(e)
		e = nil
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

func (p *Pool) release(e *entry, retire bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.users--
	e.lastUsed = time.Now()
	if retire || e.retired || e.dead() {
		p.retire(e)
	}
}

// add starts to open a session, which goes on if its first user gives up.
func (p *Pool) add(server Server) (*entry, error) {
	if p.life.Err() != nil {
		return nil, apierr.ShuttingDown.Errorf("this catalog replica is stopping; try again")
	}
	if f := p.crashes[server.Key].wait(); f != nil {
		return nil, f
	}
	target, err := server.Target()
	if err != nil {
		return nil, err
	}
	hidden := &secrets{fixed: redactor(target.Secrets), token: server.Token}
	d := &dialer{opts: p.opts, target: target, secrets: hidden, listChanged: func() { p.listChanged(server.UID) }}
	e := &entry{key: server.Key, kind: stdioProcess, secrets: hidden, ready: make(chan struct{}), users: 1}
	if target.HTTP != nil {
		e.kind, e.tls = httpSession, target.HTTP.TLS
		if d.http, err = p.transport(e.tls); err != nil {
			return nil, fail(failTLS, "TLS: %v", err)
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
			e.failure = &Failure{Kind: f.Kind, Message: f.Message, Challenge: f.Challenge, status: f.status}
		}
		if f == nil && s.anonymous() {
			p.share(e)
		}
		close(e.ready)
		p.release(e, false)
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
	p.retire(idlest)
	return nil
}

// retire may be called again for an entry that still has users.
func (p *Pool) retire(e *entry) {
	if !e.retired {
		e.retired = true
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
