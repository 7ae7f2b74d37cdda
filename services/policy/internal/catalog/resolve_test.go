package catalog

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
)

func TestTheCatalogsNameIsResolvedAgainUntilClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int64
		inner := manual.NewBuilderWithScheme("dns")
		inner.ResolveNowCallback = func(resolver.ResolveNowOptions) { asked.Add(1) }
		r, err := pollingDNS{inner}.Build(resolver.Target{}, nil, resolver.BuildOptions{})
		require.NoError(t, err)
		time.Sleep(3*resolveInterval + time.Second)
		r.Close()
		time.Sleep(time.Hour)
		assert.EqualValues(t, 3, asked.Load())
	})
}
