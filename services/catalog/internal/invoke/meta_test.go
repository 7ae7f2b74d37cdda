package invoke

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/internal/apierr"
)

func TestForwardedMeta(t *testing.T) {
	listed := []string{"tenant", "baggage"}
	for given, want := range map[string]string{
		``: ``,
		`{"traceparent":"p","tracestate":"s","baggage":"b"}`:         `{"traceparent":"p","tracestate":"s","baggage":"b"}`,
		`{"tenant":{"id":9007199254740993},"Tenant":1,"other":2}`:    `{"tenant":{"id":9007199254740993}}`,
		`{"progressToken":1,"traceparent":{"admin":true}}`:           `{}`,
		`{"baggage":"` + strings.Repeat("x", maxTraceBytes+1) + `"}`: `{}`,
	} {
		got, err := forwardedMeta(given, listed)
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
	}
	for _, given := range []string{`[]`, `{`, `{"tenant":1,"tenant":2}`} {
		_, err := forwardedMeta(given, listed)
		assert.Equal(t, apierr.InvalidArgument, apierr.ReasonOf(err), given)
	}
}
