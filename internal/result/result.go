// Package result reads and makes the results of MCP tool calls.
package result

import (
	"encoding/json"
	"strings"

	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/internal/jsonv"
)

// Summary is what we derive from a result, which itself passes on verbatim.
type Summary struct {
	// Text is the text items, joined by newlines.
	Text    string
	IsError bool
	// InputRequired says that the tool wants another round trip.
	InputRequired bool
}

// Parse makes what it can of a result, however odd its shape.
func Parse(resultJSON string) Summary {
	var r struct {
		Content    jsonv.Value `json:"content"`
		IsError    jsonv.Value `json:"isError"`
		ResultType jsonv.Value `json:"resultType"`
	}
	if jsonv.Unmarshal([]byte(resultJSON), &r) != nil {
		return Summary{}
	}
	var items []jsonv.Value
	_ = jsonv.Unmarshal(r.Content, &items) // Content that is no array has no text.
	var texts []string
	for _, raw := range items {
		var item content
		if jsonv.Unmarshal(raw, &item) == nil && item.Type == "text" {
			texts = append(texts, item.Text)
		}
	}
	resultType, _ := jsonv.String(r.ResultType)
	return Summary{clean.Text(strings.Join(texts, "\n")), jsonv.IsTrue(r.IsError), resultType == "input_required"}
}

type content struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// RPCError is a JSON-RPC error object.
type RPCError struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

// Error returns a result with isError. cause may be nil.
func Error(text string, cause *RPCError) string {
	type meta struct {
		Cause *RPCError `json:"toolcrib/error"`
	}
	// Cannot fail: Data is valid JSON, and the rest is plain.
	out, _ := json.Marshal(struct {
		Content []content `json:"content"`
		IsError bool      `json:"isError"`
		Meta    meta      `json:"_meta,omitzero"`
	}{[]content{{"text", text}}, true, meta{cause}})
	return string(out)
}

// WithMeta returns a result with one more member in its _meta.
func WithMeta(result jsonv.Value, name string, value jsonv.Value) jsonv.Value {
	var r struct {
		Meta jsonv.Value `json:"_meta"`
	}
	if jsonv.Unmarshal(result, &r) != nil || r.Meta.Kind() != '{' {
		r.Meta = jsonv.Value("{}")
	}
	return jsonv.Set(result, "_meta", jsonv.Set(r.Meta, name, value))
}
