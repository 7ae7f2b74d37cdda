package mcp

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/toolcrib/toolcrib/internal/jsonv"
)

func TestWrongAnnotationsAreNamed(t *testing.T) {
	t.Parallel()
	const good = `{"type":"string","x-mcp-header":"A"}`
	for schema, want := range map[string]string{
		good: "only on a property",
		`{"properties":{"a":{"items":` + good + `}}}`:                                "only on a property",
		`{"oneOf":[{"properties":{"a":` + good + `}}]}`:                              "only on a property",
		`{"properties":{"a":{"type":"number","x-mcp-header":"A"}}}`:                  "not on a string",
		`{"properties":{"a":{"type":"string","x-mcp-header":"A B"}}}`:                "not the name of a header",
		`{"properties":{"a":` + good + `,"b":{"type":"string","x-mcp-header":"a"}}}`: "twice",
	} {
		_, err := ParamHeaders(jsonv.Value(schema))
		assert.ErrorContains(t, err, want, schema)
	}
}

func TestHeadersAgreeWithArguments(t *testing.T) {
	t.Parallel()
	headers, err := ParamHeaders(jsonv.Value(`{"properties":{"a":{"properties":{"n":{"type":["integer","null"],"x-mcp-header":"N"}}}}}`))
	require.NoError(t, err)
	require.Len(t, headers, 1)
	for _, c := range []struct {
		n      string
		values []string
		agrees bool
	}{
		{`40`, []string{"40"}, true},
		{`40.0`, []string{"40"}, true},
		{`40`, []string{"40.0"}, true},
		{`null`, nil, true},
		{`40`, []string{"4"}, false},
		{`40`, []string{"40", "40"}, false},
		{`40`, nil, false},
		{`null`, []string{""}, false},
		{`9007199254740993`, []string{"9007199254740992"}, false},
	} {
		assert.Equal(t, c.agrees, headers[0].Agrees(c.values, jsonv.Value(`{"a":{"n":`+c.n+`}}`)), "%+v", c)
	}
}

func FuzzHeader(f *testing.F) {
	for _, text := range []string{"", "plain text", " padded", "日本語", "a\r\nb", "=?base64?eA==?=", "=?base64?="} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		encoded := EncodeHeader(text)
		require.Regexp(t, `^([!-~]([ -~]*[!-~])?)?$`, encoded)
		decoded, ok := DecodeHeader(encoded)
		require.True(t, ok)
		require.Equal(t, text, decoded)
	})
}
