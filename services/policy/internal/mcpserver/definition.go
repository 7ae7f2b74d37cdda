package mcpserver

import (
	"slices"

	"github.com/toolcrib/toolcrib/internal/jsonv"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
)

// Clients reject a whole list for one tool that they cannot read. So what the
// revision does not allow is put another way, or left out.

// kinds has the first byte of each optional member, with 't' for a boolean.
var kinds = map[string]byte{
	"title": '"', "description": '"', "annotations": '{', "outputSchema": '{', "execution": '{', "icons": '[', "_meta": '{',
	"readOnlyHint": 't', "destructiveHint": 't', "idempotentHint": 't', "openWorldHint": 't', "properties": '{', "required": '[',
}

func wellFormed(name string, value jsonv.Value) jsonv.Value {
	want, known := kinds[name]
	if got := byte(value.Kind()); known && got != want && (got != 'f' || want != 't') {
		return nil
	}
	return value
}

type icon struct {
	Src      string   `json:"src"`
	MimeType string   `json:"mimeType"`
	Sizes    []string `json:"sizes"`
	Theme    string   `json:"theme"`
}

type execution struct {
	TaskSupport string `json:"taskSupport"`
}

// readable returns a value if it decodes as a valid T, and otherwise nil.
func readable[T any](value jsonv.Value, valid func(T) bool) jsonv.Value {
	var decoded T
	if jsonv.Unmarshal(value, &decoded) != nil || !valid(decoded) {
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
		case "icons":
			return readable(value, func(icons []icon) bool {
				return !slices.ContainsFunc(icons, func(i icon) bool { return i.Src == "" || !slices.Contains([]string{"", "light", "dark"}, i.Theme) })
			})
		case "execution":
			return readable(value, func(e execution) bool {
				return slices.Contains([]string{"", "forbidden", "optional", "required"}, e.TaskSupport)
			})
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
	if legacy && (jsonv.Unmarshal(value, &head) != nil || head.Type != "object") || !jsonv.SelfContained(value) {
		return nil
	}
	return schema(value, legacy)
}

func schema(value jsonv.Value, legacy bool) jsonv.Value {
	return jsonv.Edit(value, func(name string, value jsonv.Value) jsonv.Value {
		if value = wellFormed(name, value); name == "required" {
			return readable(value, func([]string) bool { return true })
		} else if name != "properties" || !legacy {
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
