package invoke

import (
	"slices"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/jsonv"
)

// maxTraceBytes bounds each value of trace context. It is W3C's limit for baggage.
const maxTraceBytes = 8192

// forwardedMeta returns the members of a caller's _meta that may reach a server whose
// forward_meta is listed, or nil if the caller gave none.
func forwardedMeta(metaJSON string, listed []string) (jsonv.Value, error) {
	if metaJSON == "" {
		return nil, nil
	}
	meta := jsonv.Value(metaJSON)
	if err := jsonv.CheckObject(meta); err != nil {
		return nil, apierr.InvalidArgument.Errorf("meta_json must be one JSON object: %v", err)
	}
	return jsonv.Edit(meta, func(key string, value jsonv.Value) jsonv.Value {
		if forwards(key, value, listed) {
			return value
		}
		return nil
	}), nil
}

func forwards(key string, value jsonv.Value, listed []string) bool {
	switch key {
	case "traceparent", "tracestate", "baggage":
		text, isString := jsonv.String(value)
		return isString && len(text) <= maxTraceBytes
	default:
		return slices.Contains(listed, key)
	}
}
