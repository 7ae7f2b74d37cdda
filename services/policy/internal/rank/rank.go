// Package rank orders tools by how well they match a query, with BM25.
//
// Word statistics come from the given tools alone, so a ranking reveals nothing
// about tools that a bot does not hold.
package rank

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/internal/jsonv"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
)

const (
	// BM25's usual settings.
	saturation, lengthWeight = 1.2, 0.75
	// nameWeight is what a word in the name counts for, against one elsewhere.
	nameWeight = 4

	maxText      = 2 << 10
	maxDocuments = 30_000
)

// Ranker keeps the words of the tools that it ranked most recently.
type Ranker struct {
	documents *lru.Cache[documentKey, document]
}

type documentKey struct{ server, digest string }

// document holds a tool's terms, sorted. They are kept apart so that a long
// description does not dilute the name.
type document struct{ name, text []term }

// New returns a Ranker.
func New() *Ranker {
	documents, _ := lru.New[documentKey, document](maxDocuments) // It fails only for a size below one.
	return &Ranker{documents}
}

// Rank returns the tools that match, best first. Ties keep their order.
func (r *Ranker) Rank(tools []*catalogv1.Tool, query string) []*catalogv1.Tool {
	query = strings.TrimSpace(query)
	documents := make([]document, len(tools))
	var meanName, meanText float64
	for i, tool := range tools {
		documents[i] = r.document(tool)
		meanName += float64(len(documents[i].name)) / float64(len(tools))
		meanText += float64(len(documents[i].text)) / float64(len(tools))
	}
	scores, weights := make([]float64, len(tools)), make([]float64, len(tools))
	telling, minor := queryTerms(query)
	for _, t := range telling {
		matches := 0.0
		for i, d := range documents {
			if weights[i] = nameWeight*frequency(d.name, t, meanName) + frequency(d.text, t, meanText); weights[i] > 0 {
				matches++
			}
		}
		rarity := math.Log(1 + (float64(len(tools))-matches+0.5)/(matches+0.5))
		for i, w := range weights {
			scores[i] += rarity * w / (w + saturation)
		}
	}

	var order []int
	for i, tool := range tools {
		if query == tool.GetName() || query == tool.GetRef() || query == tool.GetAlias() {
			scores[i] = math.Inf(1)
		}
		if scores[i] == 0 {
			continue
		}
		order = append(order, i)
		// These find nothing by themselves, but tell scale_up from scale_down.
		for _, t := range minor {
			w := nameWeight * frequency(documents[i].name, t, meanName)
			scores[i] += w / (w + saturation)
		}
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
	ranked := make([]*catalogv1.Tool, len(order))
	for i, at := range order {
		ranked[i] = tools[at]
	}
	return ranked
}

// frequency counts a term in a field, adjusted for the field's length.
func frequency(field []term, t term, meanLength float64) float64 {
	first, found := slices.BinarySearch(field, t)
	if !found {
		return 0
	}
	n := 1
	for first+n < len(field) && field[first+n] == t {
		n++
	}
	return float64(n) / (1 - lengthWeight + lengthWeight*float64(len(field))/meanLength)
}

func (r *Ranker) document(tool *catalogv1.Tool) document {
	key := documentKey{tool.GetServerId(), tool.GetDigest()}
	if d, ok := r.documents.Get(key); ok {
		return d
	}
	var definition struct {
		Title       jsonv.Value `json:"title"`
		Annotations jsonv.Value `json:"annotations"`
		InputSchema struct {
			Properties map[string]jsonv.Value `json:"properties"`
		} `json:"inputSchema"`
	}
	// What is oddly shaped has no words.
	_ = jsonv.Unmarshal([]byte(tool.GetDefinitionJson()), &definition)
	if jsonv.Absent(definition.Title) {
		_ = jsonv.Unmarshal(slices.Clone(definition.Annotations), &definition)
	}
	title, _ := jsonv.String(definition.Title)
	parameters := strings.Join(slices.Sorted(maps.Keys(definition.InputSchema.Properties)), " ")
	text := words(clean.Cut(title+" "+tool.GetDescription(), maxText) + " " + clean.Cut(parameters, maxText/4))
	d := document{
		name: terms(words(tool.GetRef())),
		text: terms(append(text, pairs(words(tool.GetName()))...)),
	}
	r.documents.Add(key, d)
	return d
}
