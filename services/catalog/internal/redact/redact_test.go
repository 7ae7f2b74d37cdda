package redact

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/toolcrib/toolcrib/internal/jsonv"
)

func TestText(t *testing.T) {
	for _, c := range []struct{ secret, text, want string }{
		{"hunter2", "hunter2, not hunter22", "REDACTED, not hunter22"},
		{"Bearer abcd1234", "got abcd1234x", "got REDACTEDx"},
		{"Basic YW5uOnMzY3JldA==", "ann:s3cret", "ann:REDACTED"},
		{"theme=dark; id=0123456789", "dark 0123456789", "dark REDACTED"},
		{"a/b c&d<e", `a%2Fb+c%26d%3Ce a\/b c&d<e a/b c\u0026d\u003ce`, "REDACTED REDACTED REDACTED"},
		{"long-secret", "bG9uZy1zZWNyZXQ=", "REDACTED"},
		{"-----BEGIN KEY-----\n0123456789abcdef\n-----END KEY-----", "  0123456789abcdef\r\n", "  REDACTED\r\n"},
		{"correct horse battery", "a horse", "a horse"},
		{"true", "it is true", "it is true"},
		{"1", "1 of 2", "1 of 2"},
	} {
		assert.Equal(t, c.want, New(c.secret).Text(c.text), c.secret)
	}
}

func TestJSON(t *testing.T) {
	masker := New(`s3"cr/et`, "482913", "tent")
	for value, want := range map[string]string{
		`{"a": "x s3\"cr\/et", "n": 9007199254740993, "b": "\u003c"}`: `{"a": "x REDACTED", "n": 9007199254740993, "b": "\u003c"}`,
		`{"text":"{\"KEY\":\"s3\\\"cr/et\"}"}`:                        `{"text":"{\"KEY\":\"REDACTED\"}"}`,
		`[482913, 14829130, {"482913": true}]`:                        `["REDACTED", 14829130, {"REDACTED": true}]`,
		`{"content":["\u0034\u0038\u0032913"]}`:                       `{"content":["REDACTED"]}`,
		`{"content":[], "odd":"\ud800\n"}`:                            `{"content":[], "odd":"\ud800\n"}`,
	} {
		out, masked := masker.JSON(jsonv.Value(value))
		assert.Equal(t, want, string(out))
		assert.Equal(t, want != value, masked)
	}
}
