package config

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 64
	// These two count what aliases expand to.
	maxNodes     = 500_000
	maxTreeBytes = 32 << 20
	// maxTOMLOpeners bounds nesting before TOML's parser, which recurses, sees it.
	maxTOMLOpeners = 50_000
)

var (
	errTooDeep = fmt.Errorf("the document nests deeper than %d", maxDepth)
	errTooMany = fmt.Errorf("the document has more than %d values, or %d MiB, with its aliases expanded", maxNodes, maxTreeBytes>>20)

	looksJSON = regexp.MustCompile(`^\s*(\{|//|/\*)`)
	// The first line that is no comment has a table, or a key and "=".
	looksTOML = regexp.MustCompile(`^(\s*#[^\n]*\n)*\s*(\[[\w"' .\[-]|[\w."' \t\x{a0}-]+=)`)
	yamlEnd   = regexp.MustCompile(`\n\.\.\.(\s*#[^\n]*)*\s*$`)
	// As copied from a page. The opening line stays, empty, so that lines keep their numbers.
	markdownFence = regexp.MustCompile("(?s)^(\\s*)```\\w*(\n.*\n)```\\s*$")
	newlines      = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// parse tells the syntax from the content. terminated is false if the text could
// have been cut off without that showing.
func parse(text string) (root *node, terminated bool, err error) {
	text = newlines.Replace(strings.TrimLeft(text, "\ufeff"))
	if fenced := markdownFence.FindStringSubmatch(text); fenced != nil {
		text = fenced[1] + fenced[2]
	}
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return nil, false, errors.New("the document is not text in UTF-8; save it as that")
	}
	// Parsers build their whole tree before we can count it.
	if strings.Count(text, ",")+strings.Count(text, "- ")+strings.Count(text, "-\n")+strings.Count(text, ": ") > 2*maxNodes {
		return nil, false, errTooMany
	}
	b, root, terminated := &builder{}, &node{}, true
	switch {
	case looksJSON.MatchString(text):
		err = b.readJSON(root, text)
	case looksTOML.MatchString(text):
		err = b.readTOML(root, text)
	default:
		err = b.readYAML(root, text)
		// Tools that sort keys put version last, where it does as well.
		terminated = yamlEnd.MatchString(text) || len(root.children) > 1 && root.children[len(root.children)-1].key == "version"
	}
	if err != nil && strings.ContainsRune(text, '\u00a0') {
		err = fmt.Errorf("%w; it has a no-break space, which may be the cause", err)
	}
	if err == nil && root.shape != scalar && len(root.children) == 0 {
		err = errors.New("the document is empty")
	}
	return root, terminated, err
}

// builder makes a tree within the limits.
type builder struct {
	nodes, bytes int
	err          error
	lineStarts   []int
}

// child adds a node to a parent, or returns nil at a limit.
func (b *builder) child(parent *node, key string, line int) *node {
	depth := 0
	for n := parent; n != nil; n = n.parent {
		depth++
	}
	switch b.nodes, b.bytes = b.nodes+1, b.bytes+len(key); {
	case b.err != nil:
	case depth > maxDepth:
		b.err = errTooDeep
	case b.nodes > maxNodes || b.bytes > maxTreeBytes:
		b.err = errTooMany
	default:
		parent.children = append(parent.children, &node{parent: parent, key: key, line: line})
		return parent.children[len(parent.children)-1]
	}
	return nil
}

func (b *builder) readYAML(root *node, text string) error {
	var first, second yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&first); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		message := strings.TrimPrefix(err.Error(), "yaml: ")
		if strings.Contains(text, "\n\t") {
			message += "; YAML is indented with spaces, not tabs"
		}
		return fmt.Errorf("the document is not valid YAML: %s", message)
	}
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) && (err != nil || second.Content[0].Tag != "!!null") {
		return errors.New(`there is more after the end of the YAML document, which a line "..." or "---" marks`)
	}
	b.fromYAML(root, first.Content[0], 0)
	return b.err
}

func (b *builder) fromYAML(n *node, y *yaml.Node, merges int) {
	if n == nil {
		return
	}
	switch y.Kind {
	case yaml.AliasNode:
		b.fromYAML(n, y.Alias, merges)
	case yaml.SequenceNode:
		n.shape = list
		for _, item := range y.Content {
			b.fromYAML(b.child(n, "", item.Line), item, merges)
		}
	case yaml.MappingNode:
		n.shape = object
		for pair := range slices.Chunk(y.Content, 2) {
			if pair[0].Tag != "!!merge" {
				b.fromYAML(b.child(n, pair[0].Value, pair[0].Line), pair[1], merges)
			}
		}
		for pair := range slices.Chunk(y.Content, 2) {
			if pair[0].Tag == "!!merge" {
				b.merge(n, pair[1], merges+1)
			}
		}
	default:
		if b.bytes += len(y.Value); y.Tag != "!!null" {
			n.shape, n.text = scalar, y.Value
		}
	}
}

// merge is YAML's "<<": it adds the members that n lacks.
func (b *builder) merge(n *node, y *yaml.Node, merges int) {
	if b.nodes += len(n.children) + 1; b.err == nil && (merges > maxDepth || b.nodes > maxNodes) {
		b.err = errTooMany
	}
	if b.err != nil {
		return
	}
	from := &node{parent: n.parent}
	b.fromYAML(from, y, merges)
	sources, has := []*node{from}, map[string]bool{}
	if from.shape == list {
		sources = from.children
	}
	for _, member := range n.children {
		has[member.key] = true
	}
	for _, source := range sources {
		for _, member := range source.children {
			if !has[member.key] {
				has[member.key], member.parent, n.children = true, n, append(n.children, member)
			}
		}
	}
}

// jsonTokens finds brackets, and the strings and comments that can hide them.
var jsonTokens = regexp.MustCompile(`(?s)"(?:[^"\\]|\\.)*"?|//[^\n]*|/\*.*?(?:\*/|$)|[\[\]{}]`)

func (b *builder) readJSON(root *node, text string) error {
	for depth, rest := 0, text; ; {
		at := jsonTokens.FindStringIndex(rest)
		if at == nil {
			break
		}
		switch rest[at[0]] {
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
		if rest = rest[at[1]:]; depth > maxDepth {
			return errTooDeep
		}
	}
	value, err := hujson.Parse([]byte(text + "\n"))
	if err != nil {
		// The rest of its message can quote a literal.
		message, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), "invalid literal: ")
		if strings.HasSuffix(message, ": ") {
			message += `a value is malformed (in a string, a backslash is written \\)`
		}
		return fmt.Errorf("the document is not valid JSON, or is cut off: %s", message)
	}
	offset := 0
	for line := range strings.Lines(text) {
		b.lineStarts, offset = append(b.lineStarts, offset), offset+len(line)
	}
	b.fromJSON(root, value)
	return b.err
}

func (b *builder) fromJSON(n *node, value hujson.Value) {
	if n == nil {
		return
	}
	line := func(v hujson.Value) int { return sort.SearchInts(b.lineStarts, v.StartOffset+1) }
	switch v := value.Value.(type) {
	case *hujson.Object:
		n.shape = object
		for _, member := range v.Members {
			name, _ := member.Name.Value.(hujson.Literal)
			b.fromJSON(b.child(n, name.String(), line(member.Name)), member.Value)
		}
	case *hujson.Array:
		n.shape = list
		for _, item := range v.Elements {
			b.fromJSON(b.child(n, "", line(item)), item)
		}
	case hujson.Literal:
		if v.Kind() != 'n' {
			n.shape, n.text = scalar, v.String()
		}
	}
}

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
