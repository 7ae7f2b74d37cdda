package seal

import (
	"bytes"
	"encoding/base64"
	"testing"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func ring(t *testing.T, keys ...byte) *Ring {
	file := "# keys\r\n"
	for _, key := range keys {
		file += base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{key}, keyBytes)) + "\r\n"
	}
	r, err := ParseRing([]byte(file))
	require.NoError(t, err)
	return r
}

var place = Place{uuid.MustParse("11111111-2222-3333-4444-555555555555"), "header:authorization"}

// This value was stored once, so it must always open.
func TestAStoredValueOpens(t *testing.T) {
	secret, err := ring(t, 2, 1).Open(place, "v1.3e3cc55cc553.BfI2wRtjB087SbaTJAo2NfUmxGgpEKpZpSUD20UFIH40mErJ4AL+VdM")
	require.NoError(t, err)
	assert.Equal(t, "Bearer s3cret", secret)
}

func TestAValueOpensOnlyInItsPlaceAndWithItsKey(t *testing.T) {
	sealed := ring(t, 1, 2).Seal(place, "Bearer s3cret")
	assert.NotEqual(t, sealed, ring(t, 1).Seal(place, "Bearer s3cret"), "the nonce must be fresh")

	_, err := ring(t, 1).Open(Place{uuid.New(), place.Slot}, sealed)
	assert.ErrorContains(t, err, "sealed for something else")
	_, err = ring(t, 1).Open(Place{place.Server, "header:x-echo"}, sealed)
	assert.ErrorContains(t, err, "sealed for something else")
	_, err = ring(t, 1).Open(place, sealed[:len(sealed)-4])
	assert.ErrorContains(t, err, "damaged")
	_, err = ring(t, 2).Open(place, sealed)
	assert.ErrorContains(t, err, "sealed with the key "+sealed.KeyID())
}

func TestABadKeyFileNamesItsLine(t *testing.T) {
	_, err := ParseRing([]byte("# keys\nc2hvcnQ=\n"))
	assert.EqualError(t, err, "line 2 is not 32 bytes in base64")
	_, err = ParseRing([]byte("\n"))
	assert.EqualError(t, err, "the file holds no key")
}
