package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolcrib/toolcrib/internal/jsonv"
)

// Listing is every page of a server's tools/list.
type Listing struct {
	Entries    []jsonv.Value
	Negotiated Negotiated
	// HeaderParams says that calls will mirror arguments into HTTP headers.
	HeaderParams bool
	// TTL is the shortest positive ttlMs of any page, or zero.
	TTL time.Duration
	// Private says that a page had the cacheScope "private", so it may differ by user.
	Private bool
}

type listPage struct {
	Tools      jsonv.Value `json:"tools"`
	NextCursor jsonv.Value `json:"nextCursor"`
	TTL        jsonv.Value `json:"ttlMs"`

	entries []jsonv.Value
}

func (s *session) list(ctx context.Context, limits Options) (Listing, *Failure) {
	listing := Listing{Negotiated: s.negotiated, HeaderParams: s.headerParams()}
	tooLarge := fail(failTooLarge, "the listing is larger than %v (--max-listing-bytes)", limits.MaxListingBytes)
	room := int(limits.MaxListingBytes)
	followed := map[string]bool{}
	var cursor jsonv.Value

	for number := 1; ; number++ {
		raw, f := s.request(ctx, &exchange{
			method: mcp.MethodToolsList, params: params{Cursor: json.RawMessage(cursor)},
			stateless: s.negotiated.Stateless(), limit: max(room, 1), tooLarge: tooLarge,
		})
		var page listPage
		if f == nil {
			page, f = parsePage(raw, limits.MaxListingTools)
		}
		// Servers disagree on whether "" is a cursor or the end, so what comes
		// back decides.
		if string(cursor) == `""` && (f == nil && repeats(listing.Entries, page.entries) || f != nil && f.endsListing()) {
			return listing, nil
		}
		if f != nil && number > 1 {
			f = f.prefixed("on page %d of the listing: ", number)
		}
		if f != nil {
			return Listing{}, f
		}

		room -= len(raw)
		listing.Entries = append(listing.Entries, page.entries...)
		if ttl := page.ttl(); ttl > 0 && (listing.TTL == 0 || ttl < listing.TTL) {
			listing.TTL = ttl
		}
		cursor = page.NextCursor
		switch again := followed[string(cursor)]; {
		case len(listing.Entries) > limits.MaxListingTools:
			return Listing{}, fail(failTooLarge, "the listing has more than %d tools (--max-listing-tools)", limits.MaxListingTools)
		case jsonv.Absent(cursor) || again && string(cursor) == `""`:
			return listing, nil
		case again:
			return Listing{}, fail(failListing, "the listing never ends: page %d repeats an earlier cursor", number)
		case number >= limits.MaxListingPages:
			return Listing{}, fail(failTooLarge, "the listing has more than %d pages (--max-listing-pages)", limits.MaxListingPages)
		}
		followed[string(cursor)] = true
	}
}

// endsListing reports whether a failure is the server's verdict on an empty
// cursor. An outage is not: it may be hiding more tools.
func (f *Failure) endsListing() bool {
	return !f.sessionGone && (f.rpc != nil || f.wrongTransport())
}

// parsePage stops one entry past the limit: tiny entries take many times more
// memory parsed than sent.
func parsePage(raw jsonv.Value, maxTools int) (listPage, *Failure) {
	var page listPage
	if jsonv.Unmarshal(raw, &page) != nil || page.Tools.Kind() != '[' {
		return page, fail(failListing, `the server's listing has no "tools" array`)
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(page.Tools), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	_, _ = dec.ReadToken() // Unmarshal has checked the syntax.
	for dec.PeekKind() != ']' && len(page.entries) <= maxTools {
		entry, _ := dec.ReadValue()
		page.entries = append(page.entries, entry.Clone())
	}
	return page, nil
}

func (p listPage) ttl() time.Duration {
	var ms float64
	if jsonv.Unmarshal(p.TTL, &ms) != nil || ms > float64(365*24*time.Hour/time.Millisecond) {
		return 0
	}
	return time.Duration(max(ms, 0) * float64(time.Millisecond))
}

// repeats reports whether a page has tools, and all of them are in earlier.
func repeats(earlier, page []jsonv.Value) bool {
	nameOf := func(entry jsonv.Value) string {
		var tool struct {
			Name string `json:"name"`
		}
		_ = jsonv.Unmarshal(entry, &tool) // A broken entry has the name "".
		return tool.Name
	}
	seen := map[string]bool{}
	for _, entry := range earlier {
		seen[nameOf(entry)] = true
	}
	for _, entry := range page {
		if !seen[nameOf(entry)] {
			return false
		}
	}
	return len(page) > 0
}

func (s *session) headerParams() bool { return s.overHTTP && s.negotiated.Stateless() }
