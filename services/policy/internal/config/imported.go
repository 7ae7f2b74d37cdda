package config

import (
	"regexp"
	"slices"
	"strings"

	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
)

// at returns the member that a path of folded keys leads to, or nil.
func (n *node) at(path ...string) *node {
	for _, key := range path {
		if n == nil || n.shape != object {
			return nil
		}
		i := slices.IndexFunc(n.children, func(child *node) bool { return fold(child.key) == key })
		if i < 0 {
			return nil
		}
		n = n.children[i]
	}
	return n
}

// serverLists returns the places where clients keep their servers.
func serverLists(root *node) (lists []*node) {
	for _, child := range root.children {
		if slices.Contains([]string{"mcpservers", "servers", "contextservers", "mcp.servers", "amp.mcpservers"}, fold(child.key)) {
			lists = append(lists, child)
		}
	}
	if nested := root.at("mcp", "servers"); nested != nil {
		lists = append(lists, nested)
	}
	return lists
}

// imported reads an MCP client's file. What has nothing to do with servers is ignored.
func (r *reader) imported(root *node, lists []*node) {
	r.useInputs(root.at("inputs"))
	r.useInputs(root.at("mcp", "inputs"))
	byID := map[string]*node{}
	for _, list := range lists {
		if list.shape == null {
			r.fail(list, "has no value, so the document may be cut off")
		}
		for _, n := range r.members(list) {
			id := idFor(n.key)
			if other := byID[id]; other != nil {
				r.fail(n, "%q and %q would both get the id %q; rename one", other.key, n.key, id)
			} else if id == "" {
				r.fail(n, "needs a letter from a to z, or a digit, to make an id of")
			}
			byID[id] = n
			e := &entry{reader: r, n: n, Server: Server{Server: &catalogv1.Server{Id: id}}}
			// A client's file cannot say per_user, so it has not lost that by being cut off.
			e.Unsaid = r.unsaid(Unsaid{Disabled: true, Blocks: true, Effects: true})
			r.used = map[string]string{}
			if n.key != id {
				e.DisplayName = n.key
			}
			if e.read() {
				e.restrict(root)
				r.addServer(n, e.Server)
			}
		}
	}
	for _, project := range childrenOf(root.at("projects")) {
		if servers := project.at("mcpservers"); len(childrenOf(servers)) > 0 {
			r.warn(servers, "one project's own servers are not read")
		}
	}
}

var notInID = regexp.MustCompile(`[^a-z0-9]+`)

func idFor(name string) string {
	const maxID = 40
	id := strings.Trim(notInID.ReplaceAllString(strings.ToLower(name), "-"), "-")
	return strings.TrimRight(id[:min(len(id), maxID)], "-")
}

// useInputs takes the defaults of VS Code's inputs.
func (r *reader) useInputs(inputs *node) {
	for _, input := range childrenOf(inputs) {
		id := input.get("id")
		fallback := input.get("default")
		if id != nil && fallback != nil && r.defaults[id.text] == "" {
			r.defaults[id.text] = fallback.text
		}
	}
}
