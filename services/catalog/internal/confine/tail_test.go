package confine

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestATailHoldsNoPartOfASecret(t *testing.T) {
	t.Parallel()
	const secret = "s3cret&<token>"
	mask := strings.NewReplacer(secret, "REDACTED").Replace
	for _, kept := range []int{tailBytes, 2 * tailBytes} {
		var stderr tail
		_, _ = io.WriteString(&stderr, secret+strings.Repeat(".", kept-len("token>")))
		assert.NotContains(t, stderr.masked(mask), "token")
	}
}
