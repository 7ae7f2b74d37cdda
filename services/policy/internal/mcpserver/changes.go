package mcpserver

import (
	"cmp"
	"context"
	"iter"
	"net/http"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/jsonv"
	"github.com/toolcrib/toolcrib/internal/mcp"
	"github.com/toolcrib/toolcrib/services/policy/internal/call"
	"github.com/toolcrib/toolcrib/services/policy/internal/watch"
)

// toolsVersion says how a bot's tools stand, in the same way on every replica.
type toolsVersion string

// versionOf takes the etag of a bot's tools, or the reason that it has none. With
// neither, the version matches no other, so the client is told of a change.
func versionOf(etag string, reason apierr.Reason) toolsVersion {
	return toolsVersion(cmp.Or(etag, string(reason), "unknown"))
}

// watchTools follows the tools of ctx's bot until ctx ends, and returns how they stand.
func (e *Endpoint) watchTools(ctx context.Context) (*watch.Watcher, toolsVersion, error) {
	subject, err := call.Subject(ctx, "", "")
	if err != nil {
		return nil, "", err
	}
	watcher := e.Hub.Watch(ctx, subject)
	current, err := nextVersion(ctx, watcher)
	return watcher, current, err
}

func nextVersion(ctx context.Context, watcher *watch.Watcher) (toolsVersion, error) {
	states, err := watcher.Next(ctx)
	if err != nil {
		return "", err
	}
	return versionOf(states[0].Etag, states[0].Reason), nil
}

// changes yields each later version until the watch ends. A client that opens its
// stream again is told why, if the cause has lasted.
func changes(ctx context.Context, watcher *watch.Watcher) iter.Seq[toolsVersion] {
	return func(yield func(toolsVersion) bool) {
		for {
			version, err := nextVersion(ctx, watcher)
			if err != nil || !yield(version) {
				return
			}
		}
	}
}

// wantsChanges tells the GET of a streamable client of an older revision from a
// probe, and from a client of HTTP+SSE, which would wait for an endpoint for ever.
func wantsChanges(header http.Header) bool {
	if accepts(header, mcp.MediaEvents) == unaccepted {
		return false
	}
	if readSession(header).revision != "" {
		return true
	}
	revision := mcp.Revision(header.Get(mcp.HeaderRevision))
	return revision != "" && !revision.Stateless()
}

// serveChanges is the stream on which a client of an older revision hears of changes.
func (e *Endpoint) serveChanges(w http.ResponseWriter, r *http.Request) {
	if failure := checkKnown(r.Header); failure != nil {
		writeJSON(w, http.StatusBadRequest, mcp.Message{Error: failure}.Encode())
		return
	}
	watcher, current, err := e.watchTools(r.Context())
	if err != nil {
		refuse(w, r, err)
		return
	}
	stream := newReply(w, r.Header)
	defer stream.finish()
	stream.open()

	// Each event's id is a version, so a client that comes back says which it last heard of.
	known := cmp.Or(toolsVersion(r.Header.Get(mcp.HeaderLastEventID)), readSession(r.Header).tools, current)
	if known != current {
		stream.notify(string(current), mcp.MethodToolsChanged, nil)
	}
	for version := range changes(r.Context(), watcher) {
		stream.notify(string(version), mcp.MethodToolsChanged, nil)
	}
}

// subscription is the params of a notification on a subscription, or its result.
type subscription struct {
	Agreed *subscribed `json:"notifications,omitempty"`
	Meta   resultMeta  `json:"_meta"`
}

type subscribed struct {
	ToolsChanged bool `json:"toolsListChanged,omitempty"`
}

// listen serves subscriptions/listen, and returns its result when the watch ends.
func (x *exchange) listen(ctx context.Context, req request) (jsonv.Value, *mcp.Error) {
	if req.params["notifications"] == nil {
		return nil, errorf(mcp.CodeInvalidParams, "params.notifications: is required")
	}
	wanted, failure := readMembers("params.notifications", req.params["notifications"])
	if failure != nil {
		return nil, failure
	}
	// The watch starts first, so that no change after the acknowledgement is missed.
	watcher, _, err := x.watchTools(ctx)
	if err != nil {
		return nil, rpcError(public(ctx, err))
	}
	agreed := subscribed{ToolsChanged: jsonv.IsTrue(wanted["toolsListChanged"])}
	meta := resultMeta{SubscriptionID: req.id}
	x.reply.notify("", mcp.MethodSubscribed, encode(subscription{Agreed: &agreed, Meta: meta}))
	if agreed.ToolsChanged {
		for range changes(ctx, watcher) {
			x.reply.notify("", mcp.MethodToolsChanged, encode(subscription{Meta: meta}))
		}
	}
	meta.ServerInfo = serverInfo()
	return req.revision.Complete(encode(subscription{Meta: meta})), nil
}
