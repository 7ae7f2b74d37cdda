package jsonv

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCanonical(t *testing.T) {
	for in, want := range map[string]string{
		`{ "b": [2, 1], "a": {"d": 1, "c": 2} }`: `{"a":{"c":2,"d":1},"b":[2,1]}`,
		`[9007199254740993, 1.0, 1E3, -0]`:       `[9007199254740993,1.0,1E3,-0]`,
		`"\u0041\/\u0000"`:                       `"A/\u0000"`,
		`{"b": "\ud800", "a": "\ud801"}`:         `{"a":"\ud801","b":"\ud800"}`,
		`{"b": 0, "a": 2, "a": 1}`:               `{"b":0,"a":2,"a":1}`,
	} {
		got, err := Canonical(Value(in))
		require.NoError(t, err, in)
		assert.Equal(t, want, string(got))
	}
}

func TestCheckObject(t *testing.T) {
	assert.NoError(t, CheckObject([]byte(` {"a": {"a": "\u0000"}, "A": 1e400} `)))
	for in, want := range map[string]string{
		``:                        "not a JSON object",
		`[]`:                      "not a JSON object",
		`null`:                    "not a JSON object",
		`{} {}`:                   "text follows",
		`{"a": 1`:                 "unexpected EOF",
		`{"a": 1, "\u0061": 2}`:   "duplicate",
		`{"a": [{"b":1, "b":2}]}`: "duplicate",
		`{"a": "\ud800"}`:         "surrogate",
	} {
		assert.ErrorContains(t, CheckObject([]byte(in)), want, in)
	}
}

func TestDepthIgnoresStrings(t *testing.T) {
	assert.Equal(t, 3, Depth([]byte(`{"a": "[[[[\"[[[[", "b": [{}], "c": "\\"}`)))
}

func TestUnmarshalMatchesKeysExactly(t *testing.T) {
	var got struct {
		Name string `json:"name"`
	}
	require.NoError(t, Unmarshal([]byte(`{"name": "first", "name": "last", "Name": "other"}`), &got))
	assert.Equal(t, "last", got.Name)
}

func TestDiff(t *testing.T) {
	a := Value(`{"same": {"x": 1, "y": 2}, "gone": 1, "deep": {"a/b": 1, "list": [1]}}`)
	b := Value(`{"new": null, "deep": {"a/b": 1.0, "list": [2]}, "same": {"y": 2, "x": 1}}`)
	assert.Equal(t, []string{"/deep/a~1b", "/deep/list", "/gone", "/new"}, Diff(a, b, 10))
	assert.Len(t, Diff(a, b, 2), 2)
	assert.Empty(t, Diff(a, a, 10))
}

func TestSet(t *testing.T) {
	for in, want := range map[string]string{
		`{}`:                                 `{"a":0}`,
		`{ "b": 1.0e0 }`:                     `{ "b": 1.0e0,"a":0 }`,
		`{"\u0061" : [1], "b": {"a": 2}}`:    `{"\u0061" : 0, "b": {"a": 2}}`,
		`{"a":1,"A":9007199254740993,"a":2}`: `{"a":0,"A":9007199254740993}`,
		`[1]`:                                `[1]`,
	} {
		assert.Equal(t, want, string(Set(Value(in), "a", Value("0"))))
	}
}

func TestSetWritesItsValueOnce(t *testing.T) {
	set := Set(Value(`{"a":1, "b" : 2 , "a":3,"c":4, "a":5 }`), "a", Value("9"))
	assert.Equal(t, `{"a":9, "b" : 2,"c":4 }`, string(set))
}
