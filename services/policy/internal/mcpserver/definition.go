package mcpserver

import (
	"bytes"
	"encoding/json"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/toolcrib/toolcrib/internal/jsonv"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
)

// Clients reject a whole list for one tool that they cannot read. So what the
// revision does not allow is put another way, or left out.

// kinds has the first byte of each optional member, with 't' for a boolean.
var kinds = map[string]byte{
	"title": '"', "description": '"', "annotations": '{', "outputSchema": '{', "execution": '{', "_meta": '{', "icons": '[',
	"readOnlyHint": 't', "destructiveHint": 't', "idempotentHint": 't', "openWorldHint": 't', "properties": '{', "required": '[',
}

func wellFormed(name string, value jsonv.Value) jsonv.Value {
	want, known := kinds[name]
	if got := byte(value.Kind()); known && got != want && (got != 'f' || want != 't') {
		return nil
	}
	return value
}

// definition is the server's own, under the alias.
func definition(tool *catalogv1.Tool, legacy bool) jsonv.Value {
	own := jsonv.Edit(jsonv.Value(tool.GetDefinitionJson()), func(name string, value jsonv.Value) jsonv.Value {
		switch value = wellFormed(name, value); name {
		case "annotations":
			return jsonv.Edit(value, wellFormed)
		case "outputSchema":
			return outputSchema(value, legacy)
		}
		return value
	})
	return jsonv.Set(jsonv.Set(own, "name", jsonv.Quote(tool.GetAlias())), "inputSchema", inputSchema(tool, legacy))
}

func inputSchema(tool *catalogv1.Tool, legacy bool) jsonv.Value {
	return jsonv.Set(schema(jsonv.Value(tool.GetInputSchemaJson()), legacy), "type", jsonv.Quote("object"))
}

// outputSchema is compiled by clients, so its references must resolve.
func outputSchema(value jsonv.Value, legacy bool) jsonv.Value {
	var head struct {
		Type string `json:"type"`
	}
	if legacy && (jsonv.Unmarshal(value, &head) != nil || head.Type != "object") {
		return nil
	}
	if value = schema(value, legacy); bytes.Contains(value, []byte(`"$ref"`)) {
		var parsed jsonschema.Schema
		if json.Unmarshal(value, &parsed) != nil {
			return nil
		}
		// Without a loader it fetches nothing.
		if _, err := parsed.Resolve(nil); err != nil {
			return nil
		}
	}
	return value
}

func schema(value jsonv.Value, legacy bool) jsonv.Value {
	return jsonv.Edit(value, func(name string, value jsonv.Value) jsonv.Value {
		if value = wellFormed(name, value); name != "properties" || !legacy {
			return value
		}
		return jsonv.Edit(value, func(_ string, property jsonv.Value) jsonv.Value {
			switch property.Kind() {
			case '{':
				return property
			case 'f':
				return jsonv.Value(`{"not":{}}`)
			default:
				return jsonv.Value("{}")
			}
		})
	})
}
