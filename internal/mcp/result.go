package mcp

import (
	"fmt"
	"slices"

	"github.com/toolcrib/toolcrib/internal/jsonv"
)

var resultShape = shape{"isError": isBool, "_meta": isObject}

// Result returns the result of a tool call in a form that is valid in this
// revision, with nothing lost. One that is valid already comes back as it is.
func (r Revision) Result(result jsonv.Value) jsonv.Value {
	if !isObject(result) {
		result = fmt.Appendf(nil, `{"content":[%s]}`, asText(result))
	}
	result = resultShape.repair(result)

	var given, structured jsonv.Value
	for name, value := range jsonv.Members(result) {
		switch name {
		case "content":
			given = value
		case "structuredContent":
			structured = value
		}
	}
	items, changed := r.content(given)
	mustWrap := structured != nil && !isObject(structured) && !r.Stateless()
	if mustWrap {
		result = wrapStructured(result)
	}
	// Many clients show a model the content alone.
	if len(items) == 0 && !jsonv.Absent(structured) && (changed || mustWrap) {
		items = append(items, textItem(string(structured)))
		changed = true
	}
	if changed {
		result = jsonv.Set(result, "content", Array(items))
	}
	return r.Complete(result)
}

// Complete marks a result as the last word on its request, if the revision asks for that.
func (r Revision) Complete(result jsonv.Value) jsonv.Value {
	if !r.Stateless() {
		return result
	}
	return jsonv.Set(result, "resultType", jsonv.Quote("complete"))
}

// wrapStructured makes structuredContent the object that older revisions require.
func wrapStructured(result jsonv.Value) jsonv.Value {
	return jsonv.Edit(result, func(name string, value jsonv.Value) jsonv.Value {
		switch {
		case name != "structuredContent" || isObject(value):
			return value
		case jsonv.Absent(value):
			return nil
		default:
			return slices.Concat(jsonv.Value(`{"result":`), value, jsonv.Value("}"))
		}
	})
}

// Array returns the JSON array of some values.
func Array(elements []jsonv.Value) jsonv.Value { return AppendArray(nil, elements) }

// AppendArray is Array onto the end of out. It leaves room for one more byte, which
// closes the object that the array is in.
func AppendArray(out jsonv.Value, elements []jsonv.Value) jsonv.Value {
	size := len("[]}")
	for _, element := range elements {
		size += len(element) + len(",")
	}
	array := append(slices.Grow(out, size), '[')
	for i, element := range elements {
		if i > 0 {
			array = append(array, ',')
		}
		array = append(array, element...)
	}
	return append(array, ']')
}
