package store

import catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"

// ParseEffect reads an effect as it is stored. Empty text is unspecified.
func ParseEffect(text string) catalogv1.Effect {
	return catalogv1.Effect(catalogv1.Effect_value[text])
}
