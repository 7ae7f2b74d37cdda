package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/internal/apierr"
)

const (
	// patience only turns a hang into a failure. No test measures time by it.
	patience     = 60 * time.Second
	pollInterval = 20 * time.Millisecond
)

// Eventually waits for something that the services do by themselves.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(pollInterval) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

// Receive waits for a value, or for the channel to close.
func Receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("gave up waiting on a channel")
	}
	return value
}

// Pending is a call that runs while the test goes on.
type Pending[T any] struct {
	done  chan struct{}
	value T
	err   error
}

// Go starts a call.
func Go[T any](call func() (T, error)) *Pending[T] {
	p := &Pending[T]{done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.value, p.err = call()
	}()
	return p
}

// Wait returns the call's result.
func (p *Pending[T]) Wait(t testing.TB) (T, error) {
	t.Helper()
	Receive(t, p.done)
	return p.value, p.err
}

// Done reports whether the call has returned.
func (p *Pending[T]) Done() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Refused asserts that a service sent err with this reason, and returns it.
func Refused(t require.TestingT, err error, reason apierr.Reason) *apierr.Error {
	if h, ok := t.(interface{ Helper() }); ok {
		h.Helper()
	}
	require.Error(t, err, "want %s", reason)
	e := apierr.FromStatus(err)
	require.NotNil(t, e, "want %s, got no ErrorInfo: %v", reason, err)
	require.Equal(t, reason, e.Reason, e.Message)
	return e
}

var lastPort atomic.Int64

// FreeAddress returns a loopback address that nothing listens on. The port is
// below the ephemeral range, so no outgoing connection takes it meanwhile.
func FreeAddress(t testing.TB) string {
	t.Helper()
	address, err := freeAddress(t.Context())
	require.NoError(t, err)
	return address
}

func freeAddress(ctx context.Context) (string, error) {
	const first, count = 12000, 20000
	for range count {
		address := fmt.Sprintf("127.0.0.1:%d", first+(int64(os.Getpid())*1009+lastPort.Add(1))%count)
		if listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", errors.New("no free port")
}
