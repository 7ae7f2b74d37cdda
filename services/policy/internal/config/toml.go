package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

func (b *builder) readTOML(root *node, text string) error {
	if strings.Count(text, "[")+strings.Count(text, "{")+strings.Count(text, ".")+strings.Count(text, "=") > maxTOMLOpeners {
		return fmt.Errorf("the TOML document has more than %d keys, brackets and dots", maxTOMLOpeners)
	}
	var table map[string]any
	if err := toml.Unmarshal([]byte(text), &table); err != nil {
		where := ""
		if e, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := e.Position()
			where = fmt.Sprintf("line %d: ", line)
		}
		return fmt.Errorf("the document is not valid TOML, or is cut off: %s%s", where, strings.TrimPrefix(err.Error(), "toml: "))
	}
	b.fromTOML(root, table)
	return b.err
}

func (b *builder) fromTOML(n *node, value any) {
	if n == nil {
		return
	}
	switch v := value.(type) {
	case map[string]any:
		n.shape = object
		for _, key := range slices.Sorted(maps.Keys(v)) {
			b.fromTOML(b.child(n, key, 0), v[key])
		}
	case []any:
		n.shape = list
		for _, item := range v {
			b.fromTOML(b.child(n, "", 0), item)
		}
	default:
		n.shape, n.text = scalar, fmt.Sprint(v)
	}
}
