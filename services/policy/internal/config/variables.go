package config

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/toolcrib/toolcrib/internal/clean"
)

const (
	maxExpansion = 8 << 20
	maxMissing   = 20
)

var (
	braced = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	// Gemini also has $NAME. One in lower case must start a word, since a
	// password may have a "$" in it.
	bracedOrBare = regexp.MustCompile(braced.String() + `|\$\$|\$[A-Z_][A-Z0-9_]*\b|\B\$[A-Za-z_]\w*`)
	notInName    = regexp.MustCompile(`[^A-Z0-9]+`)
)

// VariableName returns text in the form of an environment variable's name.
func VariableName(text string) string { return notInName.ReplaceAllString(strings.ToUpper(text), "_") }

// expand fills in ${NAME}, ${NAME:-default}, ${env:NAME} and ${input:NAME}. "$${"
// is a plain "${". What a variable holds is not expanded again.
func (r *reader) expand(n *node, text string, forms *regexp.Regexp) string {
	return forms.ReplaceAllStringFunc(text, func(match string) string {
		name, isBraced := strings.CutPrefix(match, "${")
		switch {
		case match == "$${":
			return "${"
		case match == "$$":
			return match
		case !isBraced:
			return r.variable(n, match[1:], nil)
		case !strings.HasSuffix(name, "}") || strings.Contains(name, "${") || name == "}":
			r.fail(n, `a variable is empty, nested or not closed; a plain "${" is written "$${"`)
			return ""
		}
		name, fallback, hasFallback := strings.Cut(strings.TrimSuffix(name, "}"), ":-")
		name = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(name), "env:"), "input:")
		if hasFallback {
			return r.variable(n, name, &fallback)
		}
		return r.variable(n, name, nil)
	})
}

func (r *reader) variable(n *node, name string, fallback *string) string {
	value, ok := r.lookup(name)
	switch {
	case value == "" && fallback != nil:
		return *fallback
	case !ok:
		name = clean.Brief(name, 80)
		if len(r.missing) < maxMissing && !slices.ContainsFunc(r.missing, func(entry string) bool { return strings.HasPrefix(entry, name+" (") }) {
			r.missing = append(r.missing, name+" ("+n.place()+")")
		}
	case !utf8.ValidString(value):
		r.fail(n, "the variable %s is not text in UTF-8", name)
		return ""
	}
	if r.expanded += len(value); r.expanded > maxExpansion {
		r.fail(n, "variables add more than %d MiB to the document", maxExpansion>>20)
		return ""
	}
	return value
}

// warnIfPublic is for a place that is not sealed.
func (r *reader) warnIfPublic(n *node, expandedBefore int) {
	if r.expanded > expandedBefore {
		r.warn(n, "holds a variable, and every viewer can read it; a secret belongs in env or a header")
	}
}

var variableInPath = regexp.MustCompile(`^[^?]*[^/:?]/[^?]*\$`)

// url reads a URL, of which only the query is sealed.
func (r *reader) url(n *node, read func(*node) string) string {
	before := r.expanded
	url := read(n)
	if variableInPath.MatchString(n.text) {
		r.warnIfPublic(n, before)
	}
	return url
}
