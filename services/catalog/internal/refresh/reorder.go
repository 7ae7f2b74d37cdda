package refresh

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/services/catalog/internal/listing"
	"github.com/toolcrib/toolcrib/services/catalog/internal/store"
)

// KeepStored returns a list in which each tool that only reorders the sets of its
// stored definition has the stored digest, so that it counts as unchanged.
func KeepStored(ctx context.Context, q *store.Queries, uid uuid.UUID, list listing.List) (listing.List, error) {
	digests := make([]string, len(list.Tools))
	for i, tool := range list.Tools {
		digests[i] = tool.Digest
	}
	rows, err := q.ToolsWithOtherDigests(ctx, uid, digests)
	if err != nil {
		return list, fmt.Errorf("reading the stored tools of server %s: %w", uid, err)
	}
	stored := make(map[string]listing.Stored, len(rows))
	for _, row := range rows {
		stored[row.Name] = listing.Stored{Digest: row.Digest, Definition: row.Definition}
	}
	return list.Keep(stored), nil
}
