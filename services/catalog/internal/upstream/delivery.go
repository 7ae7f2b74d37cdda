package upstream

import "errors"

// Delivery is what is known of whether a server acted on a request.
type Delivery int

const (
	// Unknown is the default, so that a case nobody thought of never runs a tool twice.
	Unknown Delivery = iota
	// NotSent says that the tool cannot have run. Once a request has a connection,
	// only the refusals that MCP defines may say so, and no text ever does:
	//
	//   - HTTP 401, and 403 unless it carries a JSON-RPC answer and no challenge;
	//   - the errors for a revision or for headers that the server does not take;
	//   - HTTP 400 or 404 for a session that a ping shows to be gone.
	NotSent
	// Answered says that the server answered, with a result or an error.
	Answered
)

// DeliveryOf returns the delivery of a call that ended with err, which may be nil.
func DeliveryOf(err error) Delivery {
	if err == nil {
		return Answered
	}
	if f, ok := errors.AsType[*Failure](err); ok {
		return f.Delivery
	}
	// The pool's other errors come before it has a session.
	return NotSent
}

// NotSent returns a copy of f for a call that never left the catalog.
func (f *Failure) NotSent() *Failure {
	return &Failure{
		Kind:       f.Kind,
		Message:    f.Message,
		Delivery:   NotSent,
		Challenge:  f.Challenge,
		Starting:   f.Starting,
		RetryAfter: f.RetryAfter,
		Status:     f.Status,
	}
}
