package condition

import (
	"encoding/json"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// schema is every subschema that may describe one place in the arguments. It is
// read for property names only, never to validate.
type schema struct {
	root  any
	nodes []object
}

type object = map[string]any

func parseSchema(schemaJSON string) schema {
	var root any
	dec := json.NewDecoder(strings.NewReader(schemaJSON))
	dec.UseNumber()
	_ = dec.Decode(&root) // No schema names no properties.
	return schema{root: root}.with(root)
}

// with returns the schema made of nodes, their alternatives and what they refer
// to within the document.
func (s schema) with(nodes ...any) schema {
	out, seen := schema{root: s.root}, map[uintptr]bool{}
	for len(nodes) > 0 {
		next := nodes[0]
		nodes = nodes[1:]
		switch node := next.(type) {
		case []any:
			nodes = append(nodes, node...)
		case object:
			// References may form a cycle.
			if id := reflect.ValueOf(node).Pointer(); !seen[id] {
				seen[id] = true
				out.nodes = append(out.nodes, node)
				nodes = append(nodes, node["allOf"], node["anyOf"], node["oneOf"], node["if"], node["then"], node["else"], s.resolve(node["$ref"]))
				nodes = appendMembers(nodes, node["dependentSchemas"], node["dependencies"])
			}
		}
	}
	return out
}

func appendMembers(nodes []any, objects ...any) []any {
	for _, value := range objects {
		members, _ := value.(object)
		nodes = slices.AppendSeq(nodes, maps.Values(members))
	}
	return nodes
}

func (s schema) resolve(ref any) any {
	text, _ := ref.(string)
	if unescaped, err := url.PathUnescape(text); err == nil {
		text = unescaped
	}
	pointer, local := strings.CutPrefix(text, "#")
	if !local {
		return nil
	}
	at := s.root
	for _, step := range strings.Split(pointer, "/")[1:] {
		items, _ := at.([]any)
		if i, err := strconv.Atoi(step); err == nil && 0 <= i && i < len(items) {
			at = items[i]
			continue
		}
		node, _ := at.(object)
		at = node[strings.ReplaceAll(strings.ReplaceAll(step, "~1", "/"), "~0", "~")]
	}
	return at
}

func (s schema) propertyNames() []string {
	var names []string
	for _, node := range s.nodes {
		properties, _ := node["properties"].(object)
		names = slices.AppendSeq(names, maps.Keys(properties))
	}
	return names
}

func (s schema) property(name string) schema {
	var nodes []any
	for _, node := range s.nodes {
		properties, _ := node["properties"].(object)
		if sub, ok := properties[name]; ok {
			nodes = append(nodes, sub)
		} else {
			nodes = append(nodes, node["additionalProperties"], node["unevaluatedProperties"])
		}
		// Every pattern is taken to match, which can only refuse more.
		nodes = appendMembers(nodes, node["patternProperties"])
	}
	return s.with(nodes...)
}

func (s schema) items() schema {
	var nodes []any
	for _, node := range s.nodes {
		nodes = append(nodes, node["items"], node["prefixItems"], node["additionalItems"], node["unevaluatedItems"], node["contains"])
	}
	return s.with(nodes...)
}
