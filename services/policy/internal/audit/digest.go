package audit

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
)

// digestKey hides the digests of arguments and results from whoever reads the trail.
// A record stores a plain hash, against which anyone could test guesses of a short
// value such as a PIN.
type digestKey []byte

// show returns what a reader sees in place of a stored digest. Equal digests stay equal.
func (k digestKey) show(stored string) string {
	if stored == "" {
		return ""
	}
	mac := hmac.New(sha256.New, k)
	mac.Write([]byte(stored))
	return "hmac-sha256:" + hex.EncodeToString(mac.Sum(nil))
}
