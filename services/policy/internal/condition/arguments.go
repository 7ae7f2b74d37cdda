package condition

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/clean"
)

// Arguments are a call's arguments, parsed only if a condition reads them.
//
// A condition and the server must see the same thing. Servers written in Go or
// .NET match keys without regard to case, and many keep integers that CEL would
// round, so arguments that lean on either are refused.
type Arguments struct {
	value func() (any, error)
}

// NewArguments takes a JSON object that has no duplicate keys, and the input
// schema of the tool, if there is one.
func NewArguments(argumentsJSON, schemaJSON string) *Arguments {
	return &Arguments{sync.OnceValues(func() (any, error) {
		dec := json.NewDecoder(strings.NewReader(argumentsJSON))
		dec.UseNumber()
		var tree any
		err := dec.Decode(&tree)
		if err == nil {
			tree, err = convert(tree, parseSchema(schemaJSON))
		}
		if err != nil {
			return nil, apierr.InvalidArgument.Errorf("the arguments cannot be judged by the grant's condition: %v", err)
		}
		return tree, nil
	})}
}

// convert turns decoded JSON into values for CEL, in place.
func convert(value any, s schema) (_ any, err error) {
	switch v := value.(type) {
	case json.Number:
		return number(v)
	case []any:
		items := s.items()
		for i := range v {
			if v[i], err = convert(v[i], items); err != nil {
				return nil, err
			}
		}
	case map[string]any:
		if err := checkCase(v, s.propertyNames()); err != nil {
			return nil, err
		}
		for key := range v {
			if v[key], err = convert(v[key], s.property(key)); err != nil {
				return nil, err
			}
		}
	}
	return value, nil
}

func checkCase(object map[string]any, properties []string) error {
	spelling := make(map[string]string, len(object))
	for key := range object {
		if other, ok := spelling[fold(key)]; ok {
			return fmt.Errorf("the keys %q and %q differ only by case", clean.Brief(min(key, other), 60), clean.Brief(max(key, other), 60))
		}
		spelling[fold(key)] = key
	}
	for _, property := range properties {
		if key, ok := spelling[fold(property)]; ok && !slices.Contains(properties, key) {
			return fmt.Errorf("the key %q differs only by case from the tool's property %q", clean.Brief(key, 60), clean.Brief(property, 60))
		}
	}
	return nil
}

// fold also equates the likes of "K" (the kelvin sign) and "k", as those
// servers do.
func fold(s string) string {
	return strings.Map(func(c rune) rune { return unicode.ToUpper(unicode.ToLower(c)) }, s)
}
