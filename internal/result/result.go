// Package result reads and makes the results of MCP tool calls.
package result

import (
	"fmt"
	"strings"

	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/internal/jsonv"
	"github.com/toolcrib/toolcrib/internal/mcp"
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
	var texts []string
	for raw := range jsonv.Elements(r.Content) {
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

// Error returns a result with isError. cause may be nil.
func Error(text string, cause *mcp.Error) string {
	result := fmt.Appendf(nil, `{"content":[{"type":"text","text":%s}],"isError":true}`, jsonv.Quote(text))
	if cause != nil {
		result = WithMeta(result, "toolcrib/error", cause.Encode())
	}
	return string(result)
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
