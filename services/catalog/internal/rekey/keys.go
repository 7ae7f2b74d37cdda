package rekey

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/toolcrib/toolcrib/services/catalog/internal/seal"
	"github.com/toolcrib/toolcrib/services/catalog/internal/store"
)

// Keys is the ring that a replica serves with. It follows the key file only to a
// ring that opens every stored secret, so a wrong file seals nothing.
type Keys struct {
	Store *store.Store
	File  func() *seal.Ring

	ring atomic.Pointer[seal.Ring]
}

// Ring is nil until Update has succeeded.
func (k *Keys) Ring() *seal.Ring { return k.ring.Load() }

// Update takes up the file's ring, or says why not.
func (k *Keys) Update(ctx context.Context) error {
	next := k.File()
	if next == k.Ring() {
		return nil
	}
	if _, err := Check(ctx, k.Store, next); err != nil {
		return err
	}
	k.ring.Store(next)
	slog.InfoContext(ctx, "using the sealing keys", "first", next.First())
	return nil
}
