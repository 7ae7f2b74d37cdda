package listing

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlySetsMayBeReordered(t *testing.T) {
	for members, same := range map[string]bool{
		`"inputSchema":{"required":@}`:                                          true,
		`"outputSchema":{"items":{"type":@}}`:                                   true,
		`"inputSchema":{"items":[{"enum":@}]}`:                                  true,
		`"inputSchema":{"$defs":{"const":{"anyOf":[true,{"not":{"enum":@}}]}}}`: true,
		`"inputSchema":{"properties":{"default":{"required":@}}}`:               true,
		`"inputSchema":{"dependentRequired":{"x":@}}`:                           true,
		`"inputSchema":{"dependencies":{"x":@,"y":{"required":@}}}`:             true,
		`"inputSchema":{"default":{"required":@}}`:                              false,
		`"inputSchema":{"const":{"enum":@}}`:                                    false,
		`"inputSchema":{"examples":[{"type":@}]}`:                               false,
		`"inputSchema":{"enum":[@]}`:                                            false,
		`"inputSchema":{"enum":[{"required":@}]}`:                               false,
		`"inputSchema":{"properties":{"required":@}}`:                           false,
		`"inputSchema":{"prefixItems":@}`:                                       false,
		`"inputSchema":{"x-order":@}`:                                           false,
		`"inputSchema":{"required":[],"required":@}`:                            false,
		`"_meta":{"inputSchema":{"required":@}}`:                                false,
		`"required":@`:                                                          false,
	} {
		a := "{" + strings.ReplaceAll(members, "@", `["a","b"]`) + "}"
		b := "{" + strings.ReplaceAll(members, "@", `[ "b", "\u0061" ]`) + "}"
		assert.Equal(t, same, sameButForOrder(a, b), members)
	}
	assert.False(t, sameButForOrder(`{"inputSchema":{"required":["a","b"]}}`, `{"inputSchema":{"required":["c","a"]}}`))
}
