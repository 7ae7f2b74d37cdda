package upstream

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/clean"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/services/catalog/internal/egress"
)

const (
	failTLS      = catalogv1.Failure_FAILURE_TLS
	failDNS      = catalogv1.Failure_FAILURE_DNS
	failTimeout  = catalogv1.Failure_FAILURE_TIMEOUT
	failRefused  = catalogv1.Failure_FAILURE_REFUSED
	failNetwork  = catalogv1.Failure_FAILURE_NETWORK
	failHTTP     = catalogv1.Failure_FAILURE_HTTP
	failAuth     = catalogv1.Failure_FAILURE_AUTH
	failProtocol = catalogv1.Failure_FAILURE_PROTOCOL
	failProcess  = catalogv1.Failure_FAILURE_PROCESS
	failListing  = catalogv1.Failure_FAILURE_BAD_LISTING
	failTooLarge = catalogv1.Failure_FAILURE_TOO_LARGE
	failEgress   = catalogv1.Failure_FAILURE_EGRESS_DENIED
)

const (
	codeHeaderMismatch      = -32020
	codeUnsupportedRevision = -32022
)

// Failure is why a server could not be used.
type Failure struct {
	Kind catalogv1.Failure
	// Message is fit for health: no secret, no URL, no HTTP body.
	Message  string
	Delivery Delivery
	// Unapproved says that the session does not define the tool as a Review has it.
	Unapproved bool
	// Starting says that the process is not ready yet, and has time left.
	Starting bool
	// ListOutdated says that the server wants other headers than the stored schema gives.
	ListOutdated bool
	// RetryAfter is how long the server has asked to be left alone, or zero.
	RetryAfter time.Duration
	// Challenge holds a refusal's WWW-Authenticate headers. It is not fit to show.
	Challenge []string

	// status is the HTTP status, if that was the failure.
	status int
	// rpc is the JSON-RPC error that the server answered with.
	rpc *mcp.JSONRPCErrorDetails
	// rpcData is that error's data as written, if it is known.
	rpcData *json.RawMessage
	// answersRequest says that rpc has the id of a request, and so may be a tool's.
	answersRequest bool
	// sessionGone says that the session is of no more use, and a new one may be.
	sessionGone bool
}

func (f *Failure) Error() string { return f.Message }

// Unauthorized reports whether the server refused the credential itself.
func (f *Failure) Unauthorized() bool { return f.status == http.StatusUnauthorized }

// Explain returns the Failure in err, or else one that blames the catalog.
func Explain(err error) *Failure {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	if public := apierr.As(err); public != nil {
		return fail(catalogv1.Failure_FAILURE_INTERNAL, "%s", public.Message)
	}
	return fail(catalogv1.Failure_FAILURE_INTERNAL, "the catalog cannot read the server's settings or its credential")
}

func fail(kind catalogv1.Failure, format string, args ...any) *Failure {
	return &Failure{Kind: kind, Message: clean.Brief(fmt.Sprintf(format, args...), 800)}
}

// prefixed returns a copy of f that says where it happened.
func (f *Failure) prefixed(format string, args ...any) *Failure {
	out := *f
	out.Message = fmt.Sprintf(format, args...) + f.Message
	return &out
}

// wrongTransport reports whether the status is one that a server gives to a
// transport it does not speak.
func (f *Failure) wrongTransport() bool {
	return slices.Contains([]int{400, 404, 405, 406, 415, 422, 501}, f.status)
}

// declined reports whether the server was there and turned the request itself
// down, as opposed to being unreachable, busy or in want of a credential.
func (f *Failure) declined() bool {
	return f.wrongTransport() || f.Kind == failProtocol
}

// badRequest reports whether the status blames the request, and neither the
// credential nor the moment.
func (f *Failure) badRequest() bool {
	return f.status/100 == 4 && !slices.Contains([]int{401, 402, 403, 407, 408, 425, 429}, f.status)
}

// offers reports whether the server refused a revision, and named this one as
// among those it speaks. In a mixed fleet that may be the very one it refused.
func (f *Failure) offers(revision string) bool {
	var data struct {
		Supported []string `json:"supported"`
	}
	return f.rpc != nil && f.rpc.Code == codeUnsupportedRevision && f.rpcData != nil &&
		json.Unmarshal(*f.rpcData, &data) == nil && slices.Contains(data.Supported, revision)
}

func statusFailure(status int) *Failure {
	text := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
	f := fail(failHTTP, "the server answered %s", text)
	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		f = fail(failAuth, "the server answered %s; give it a valid credential", text)
	}
	f.status = status
	return f
}

// Classify names the cause of an error from an HTTP exchange or a transport.
func Classify(err error) *Failure {
	if f, ok := errors.AsType[*Failure](err); ok {
		return f
	}
	if e, ok := errors.AsType[*egress.DeniedError](err); ok {
		return fail(failEgress, "%s", e.Reason)
	}
	if e, ok := errors.AsType[*net.DNSError](err); ok {
		return fail(failDNS, "cannot resolve %q: %s", e.Name, e.Err)
	}
	if f := classifyTLS(err); f != nil {
		return f
	}
	op, _ := errors.AsType[*net.OpError](err)
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case op != nil && errors.Is(err, syscall.ECONNREFUSED):
		return fail(failRefused, "connection refused (%v); check that the server is running at that address", op)
	case errors.Is(err, context.DeadlineExceeded) || timeout != nil && timeout.Timeout():
		return fail(failTimeout, "the connection to the server timed out")
	case op != nil:
		return fail(failNetwork, "the connection failed: %v", op)
	case errors.Is(err, transport.ErrMessageTooLarge):
		return fail(failTooLarge, "a message from the server is past the size limit")
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, context.Canceled):
		return fail(failNetwork, "the connection closed before the server had answered")
	}
	if _, ok := errors.AsType[*url.Error](err); ok {
		return fail(failNetwork, "the HTTP exchange broke off; check that the URL's scheme and port are the server's, and any proxy")
	}
	return fail(failProtocol, "the server sent no valid JSON-RPC response")
}

func classifyTLS(err error) *Failure {
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fail(failTLS, "TLS: the server's certificate is signed by an unknown authority; to trust its CA, set the server's "+
			"http.tls.ca_pem, or SSL_CERT_FILE, SSL_CERT_DIR or NODE_EXTRA_CA_CERTS for the catalog")
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fail(failTLS, "TLS: the server's certificate is not valid: %v", e.Err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok || errors.Is(err, http.ErrSchemeMismatch) {
		return fail(failTLS, "TLS: the server does not speak TLS on that port; check the URL's scheme")
	}
	// crypto/tls has no types for its alerts and handshake errors.
	for ; err != nil; err = errors.Unwrap(err) {
		if text := err.Error(); strings.HasPrefix(text, "tls: ") {
			return fail(failTLS, "TLS: the handshake failed: %s", strings.TrimPrefix(text, "tls: "))
		}
	}
	return nil
}
