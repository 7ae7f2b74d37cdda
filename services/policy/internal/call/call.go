// Package call carries out a bot's call: resolve, decide, audit, act.
//
// The audit record is committed before the catalog is asked to call the tool.
// The call is tried again only after the catalog has said that it sent nothing.
package call

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/clean"
	"github.com/toolcrib/toolcrib/internal/serve"
	"github.com/toolcrib/toolcrib/internal/size"
	"github.com/toolcrib/toolcrib/internal/telemetry"
	"github.com/toolcrib/toolcrib/internal/toolref"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/audit"
	"github.com/toolcrib/toolcrib/services/policy/internal/catalog"
	"github.com/toolcrib/toolcrib/services/policy/internal/decide"
	"github.com/toolcrib/toolcrib/services/policy/internal/slots"
	"github.com/toolcrib/toolcrib/services/policy/internal/store"
)

// Options are the operator's settings for calls.
type Options struct {
	MaxArgumentsBytes size.Bytes `default:"4MiB" help:"Largest arguments of a call."`
	MaxJSONDepth      int        `name:"max-json-depth" default:"128" help:"Deepest nesting in a call's arguments."`
	AuditArguments    bool       `help:"Store calls' arguments on the audit trail, where every viewer can read them."`
}

const (
	maxDecisions        = 3
	maxAuditedArguments = 1 << 20
	maxMetaBytes        = 64 << 10
)

var (
	calls    = telemetry.Counter("calls_total", "Calls that were allowed, by outcome.", "outcome")
	refusals = telemetry.Counter("refusals_total", "Calls that were refused, by reason.", "reason")
)

// Caller calls tools for bots.
type Caller struct {
	Options
	Store   *store.Store
	Catalog *catalog.Client
	Decider *decide.Decider
	Trail   *audit.Trail
	Slots   *slots.Pool
}

// Notify gets what a server says in the course of a call.
type Notify func(*catalogv1.StreamToolResponse)

// attempt is one decision, and the call that may follow from it.
type attempt struct {
	notify    Notify
	id        string
	req       *policyv1.CallToolRequest
	subject   decide.Subject
	arguments string
	decision  decide.Decision
}

// Call calls a tool on behalf of ctx's principal. notify may be nil.
func (c *Caller) Call(ctx context.Context, req *policyv1.CallToolRequest, notify Notify) (*policyv1.CallToolResponse, error) {
	a := attempt{notify: notify, id: newCallID(), req: req}
	var err error
	if a.subject, err = Subject(ctx, req.GetBotId(), req.GetUserId()); err != nil {
		return nil, c.refuse(ctx, a, err)
	}
	release, err := c.Slots.Take(a.subject.BotID, serverOf(req.GetTool()), slots.Call+proto.Size(req)/slots.BytesPerSlot)
	if err != nil {
		// Auditing these would add to the load.
		refusals.WithLabelValues(string(apierr.Overloaded)).Inc()
		return nil, err
	}
	defer release()
	if a.arguments, err = c.arguments(req); err != nil {
		return nil, c.refuse(ctx, a, err)
	}
	if err := c.checkMeta(req.GetMetaJson()); err != nil {
		return nil, c.refuse(ctx, a, err)
	}
	for try := 1; ; try++ {
		a.decision, err = c.Decider.Decide(ctx, decide.Question{
			Subject: a.subject, Kind: store.KindMCP, Ref: req.GetTool(),
			Arguments: a.arguments, ExpectedDigest: req.GetExpectedDigest(), Cached: try == 1,
		})
		if err == nil && a.decision.Refusal != nil {
			err = a.decision.Refusal
		}
		if err != nil {
			// Any other refusal would say of a repeated call that it did not run.
			if earlier := c.earlierCall(ctx, a); earlier != "" {
				err = duplicate(earlier)
			}
			return nil, c.refuse(ctx, a, err)
		}
		resp, err := c.act(ctx, a)
		reason := apierr.ReasonOf(err)
		if outdated := reason == apierr.DigestMismatch || reason == apierr.ServerNotFound; !outdated || try == maxDecisions {
			return resp, err
		}
		a.id = newCallID()
	}
}

// Either form of a tool's name starts with its server's id.
func serverOf(tool string) string {
	server, _, _ := strings.Cut(strings.Replace(tool, "_", "/", 1), "/")
	return server
}

// Ids that rise with time keep the index on them compact.
func newCallID() string { return uuid.Must(uuid.NewV7()).String() }

func (c *Caller) act(ctx context.Context, a attempt) (*policyv1.CallToolResponse, error) {
	telemetry.Note(ctx, "call_id", a.id)
	telemetry.Note(ctx, "bot_id", a.subject.BotID)
	written, err := c.Trail.Commit(ctx, c.withArguments(a, a.event(audit.CallStarted)), a.requestKey())
	if err != nil {
		// The commit may have gone through all the same.
		c.releaseRequest(ctx, a)
		reason := serve.Public(context.WithoutCancel(ctx), err).Reason
		return nil, reason.Errorf("the call could not be put on the audit trail, so the tool was not called").Because(err)
	}
	if !written {
		return nil, c.refuse(ctx, a, duplicate(c.earlierCall(ctx, a)))
	}

	answer, err := c.Catalog.Invoke(ctx, &catalogv1.InvokeToolRequest{
		ServerUid:     a.decision.Server.GetUid(),
		Name:          a.decision.Tool.GetName(),
		Digest:        a.decision.Tool.GetDigest(),
		ArgumentsJson: a.arguments,
		MetaJson:      a.req.GetMetaJson(),
		BotUid:        a.decision.BotUID.String(),
		UserId:        a.subject.User,
		Reviewed:      a.decision.Reviewed,
	}, a.notify)
	finished := a.event(audit.CallFinished)
	defer func() {
		calls.WithLabelValues(finished.GetOutcome()).Inc()
		c.Trail.Later(ctx, finished)
	}()
	var resp *policyv1.CallToolResponse
	if err == nil {
		finished.ResultDigest = digest(answer.GetResultJson())
		finished.ResultSize = int32(len(answer.GetResultJson()))
		finished.SecretsMasked = answer.GetSecretsMasked()
		resp, err = respond(a.id, answer, int(a.req.GetMaxResultBytes()))
	}
	if failure := apierr.As(err); failure != nil {
		finished.Reason = string(failure.Reason)
		finished.Message = failure.Message
		finished.Outcome = outcomeOf(failure.Reason)
		if finished.GetOutcome() == audit.OutcomeNotRun {
			c.releaseRequest(ctx, a)
		}
		return nil, failure.With("call_id", a.id)
	}
	finished.Outcome = audit.OutcomeOK
	if resp.GetIsError() {
		finished.Outcome = audit.OutcomeToolError
	}
	return resp, nil
}

// outcomeOf takes a reason that it does not know to mean that the tool may have run.
func outcomeOf(reason apierr.Reason) string {
	switch reason {
	case apierr.ResultTooLarge:
		return audit.OutcomeTooLarge
	case apierr.MCPToolUnknown:
		// The server got the call and answered it, so its request id stays spent.
		return audit.OutcomeToolError
	case apierr.DigestMismatch, apierr.ToolPendingReview, apierr.ServerNotFound, apierr.ServerDisabled, apierr.NeedsAuthorization,
		apierr.SealingKeyMissing, apierr.SessionLost, apierr.Overloaded, apierr.LockTimeout, apierr.UpstreamUnavailable, apierr.CatalogUnavailable:
		return audit.OutcomeNotRun
	default:
		return audit.OutcomeUnknown
	}
}

// refuse audits a refusal and returns it. Other errors are the database's or
// the caller's own cancellation, and pass through.
func (c *Caller) refuse(ctx context.Context, a attempt, err error) error {
	refusal := apierr.As(err)
	if refusal == nil {
		return err
	}
	refusals.WithLabelValues(string(refusal.Reason)).Inc()
	e := c.withArguments(a, a.event(audit.CallRefused))
	e.Reason, e.Message = string(refusal.Reason), refusal.Message
	c.Trail.Refusal(ctx, e)
	// A copy, since calls that shared a question to the catalog share its error.
	own := *refusal
	own.Metadata = maps.Clone(own.Metadata)
	return own.With("call_id", a.id)
}

func (a attempt) event(eventType string) *audit.Event {
	ref := a.decision.Ref.String()
	if a.decision.Ref.Name == toolref.Wildcard || a.decision.Ref.Name == "" {
		ref = a.req.GetTool()
	}
	return &audit.Event{
		Type: eventType, CallId: a.id, RequestId: clean.Text(a.req.GetRequestId()),
		BotId: clean.Text(a.subject.BotID), UserId: clean.Text(a.subject.User),
		ServerId: a.auditedServer(), ServerUid: a.decision.Server.GetUid(), Ref: clean.Text(ref), ToolDigest: a.decision.Tool.GetDigest(),
	}
}

// auditedServer returns the server that a call is about, or "" if that is a guess.
// A tool's bare name, such as list_repositories, can look like a hashed alias.
func (a attempt) auditedServer() string {
	if a.decision.Server != nil {
		return a.decision.Server.GetId()
	}
	if name := a.decision.Ref.Name; name != "" && name != toolref.Wildcard {
		return a.decision.Ref.Server
	}
	ref, ok := toolref.Parse(a.req.GetTool())
	if !ok {
		ref, ok = toolref.ParseAlias(a.req.GetTool())
	}
	if !ok || ref.Name == "" || !toolref.ValidServerID(ref.Server) {
		return ""
	}
	return ref.Server
}

func (c *Caller) withArguments(a attempt, e *audit.Event) *audit.Event {
	if a.arguments != "" {
		e.ArgumentsDigest, e.ArgumentsSize = digest(a.arguments), int32(len(a.arguments))
	}
	if c.AuditArguments {
		e.ArgumentsJson = clean.Cut(a.arguments, maxAuditedArguments)
	}
	return e
}

func digest(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }
