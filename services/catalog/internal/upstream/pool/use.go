package pool

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/services/catalog/internal/upstream"
)

// Call calls a tool, at most once. DeliveryOf says what its error means.
func (p *Pool) Call(ctx context.Context, server upstream.Server, call upstream.Call) (upstream.Answer, error) {
	var answer upstream.Answer
	// proven says that the session has run a call before, so no lock is in its way.
	proven := false
	patience := func(e *entry) time.Duration {
		if !e.mayStartSlowly {
			// The handshake has a short time-out of its own.
			return math.MaxInt64
		}
		return min(cmp.Or(call.Timeout, p.opts.CallTimeout), p.opts.MaxCallTime)
	}
	err := p.use(ctx, server, callUse, patience, func(e *entry) *upstream.Failure {
		p.mu.Lock()
		proven = e.called
		p.mu.Unlock()
		if call.Review != nil {
			if f := p.checkDefinition(ctx, e, call.Review); f != nil {
				return f
			}
		}
		var f *upstream.Failure
		answer, f = e.session.Call(ctx, call)
		if f == nil || f.Delivery != upstream.NotSent {
			answer.NewSession = p.noteCall(e, server.Key)
		}
		return f
	})
	f, failed := errors.AsType[*upstream.Failure](err)
	if failed && !proven && ctx.Err() == nil && p.heldByAnother(server.Key) {
		return answer, adviseOnLock(f)
	}
	return answer, err
}

// adviseOnLock explains the failure of a new process beside another owner's.
func adviseOnLock(f *upstream.Failure) error {
	if f.Unapproved || f.Delivery == upstream.Answered {
		return f
	}
	advised := *f
	advised.Message += "; another bot or user has a process of this server, so if only one can run at a time, " +
		"as when it locks a file, set its session_scope to SESSION_SCOPE_SHARED"
	if f.Delivery != upstream.NotSent {
		return &advised
	}
	// The server works for the other owner, so this is no Failure to count against its health.
	return apierr.UpstreamUnavailable.Errorf("the tool did not run: %s", advised.Message).With("failure", f.Kind.String())
}

// List fetches a whole listing, or fails. A bot's state must not shape everyone's
// list, so it uses a bot's process only when its own does not work beside that.
func (p *Pool) List(ctx context.Context, server upstream.Server) (upstream.Listing, error) {
	// Listings have a backoff of their own, which an admin may override.
	p.forgetCrashes(server.Key)
	lender, exclusive := p.lender(server.Key)
	if !exclusive {
		listing, err := p.listOwn(ctx, server, lender)
		f, failed := errors.AsType[*upstream.Failure](err)
		mayBeLocked := failed && f.Kind != upstream.FailListing && f.Kind != upstream.FailTooLarge
		if lender == nil {
			// A bot's process may have become ready meanwhile.
			lender, _ = p.lender(server.Key)
		}
		if lender == nil || !mayBeLocked {
			return listing, err
		}
		// One that is only slow gets another chance.
		exclusive = !f.Starting
	}
	// The lender gains no user, so listings neither keep it from going idle nor end it.
	listing, f := lender.session.List(ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	lender.exclusive = exclusive && f == nil
	if f != nil {
		return upstream.Listing{}, f
	}
	return listing, nil
}

// listOwn lists the shared session. With a lender to fall back on, it waits only
// until its start seems to have stalled.
func (p *Pool) listOwn(ctx context.Context, server upstream.Server, lender *entry) (upstream.Listing, error) {
	patience := func(e *entry) time.Duration {
		if lender == nil {
			return p.opts.ListingTimeout
		}
		stall := min(2*lender.startTime+p.opts.ProbeTimeout, p.opts.ListingTimeout/2)
		return stall - time.Since(e.created)
	}
	var listing upstream.Listing
	err := p.use(ctx, server, listingUse, patience, func(e *entry) *upstream.Failure {
		var f *upstream.Failure
		listing, f = e.session.List(ctx)
		return f
	})
	return listing, err
}

// use runs fn on the server's session, for whose start it waits as long as patience
// says. If fn finds the session gone, all who find so share one new session, and fn
// runs once more unless it may have run a tool. The error is a *Failure or an
// *apierr.Error.
func (p *Pool) use(ctx context.Context, server upstream.Server, why purpose, patience func(*entry) time.Duration, fn func(*entry) *upstream.Failure) error {
	defer p.reportRestarts()
	for retried := false; ; retried = true {
		e, spare, err := p.acquire(server, why)
		if err != nil {
			return err
		}
		if spare != nil {
			// The spare opens the server's files before the call can be writing to them.
			_ = spare.await(ctx, p.opts.ProbeTimeout)
		}
		if f := e.await(ctx, patience(e)); f != nil {
			p.release(e, why, nil)
			return f
		}
		f := fn(e)
		p.release(e, why, f)
		if f == nil {
			return nil
		}
		harmless := why == listingUse || f.Delivery == upstream.NotSent
		// A listing that has timed out has used up its time.
		if !f.SessionGone || !harmless || retried || (why == listingUse && f.Kind == upstream.FailTimeout) {
			return f
		}
	}
}
