package upstream

import (
	"context"
	"io"
	"log/slog"
	"net/http"

	"github.com/mark3labs/mcp-go/client/transport"
)

// dialer opens sessions to one target.
type dialer struct {
	opts        Options
	target      Target
	secrets     *secrets
	http        http.RoundTripper
	listChanged func()
}

var quiet = slog.New(slog.DiscardHandler)

func (d *dialer) newSession() *session {
	s := &session{
		redact: d.secrets, listChanged: d.listChanged, stop: func() {},
		subscribed: make(chan struct{}, 1), pending: map[int64]*exchange{},
	}
	s.life, s.end = context.WithCancelCause(context.Background())
	return s
}

// largestMessage is a backstop for the transports; each exchange has its own limit.
func (d *dialer) largestMessage() int64 {
	return int64(max(d.opts.MaxListingBytes, d.opts.MaxResultBytes, smallMessage) + envelope)
}

func (d *dialer) openStreamable(context.Context) (*session, *Failure) {
	s := d.newSession()
	s.overHTTP = true
	t, err := transport.NewStreamableHTTP(d.target.HTTP.URL.String(),
		transport.WithHTTPBasicClient(d.client(nil)),
		transport.WithHTTPLogger(quiet),
		transport.WithHTTPMaxMessageBytes(d.largestMessage()),
		transport.WithContinuousListening(),                                      //nolint:staticcheck // Older revisions have no other way to announce a change.
		transport.WithContinuousListeningBackoff(minListenRetry, maxListenRetry), //nolint:staticcheck // As above.
	)
	if err != nil {
		return nil, Classify(err)
	}
	s.attach(t)
	if err := t.Start(s.life); err != nil {
		s.close()
		return nil, Classify(err)
	}
	return s, nil
}

func (d *dialer) openSSE(ctx context.Context) (*session, *Failure) {
	s := d.newSession()
	s.negotiated.LegacySSE = true
	events := &sseWatch{session: s, base: d.target.HTTP.URL}
	events.client = d.client(func(body io.ReadCloser) io.ReadCloser {
		return struct {
			io.Reader
			io.Closer
		}{s.filterLines(body, events.line), body}
	})
	t, err := transport.NewSSE(d.target.HTTP.URL.String(),
		transport.WithHTTPClient(events.client),
		transport.WithSSELogger(quiet),
		transport.WithMaxMessageBytes(d.largestMessage()),
		transport.WithEndpointTimeout(2*d.opts.HandshakeTimeout),
		transport.WithResponseTimeout(2*max(d.opts.MaxCallTime, d.opts.ListingTimeout, d.opts.HandshakeTimeout)),
	)
	if err != nil {
		return nil, Classify(err)
	}
	s.attach(t)
	t.SetConnectionLostHandler(func(err error) {
		s.end(Classify(err))
		s.close()
	})
	// The stream outlives the handshake, so it cannot run on ctx.
	defer context.AfterFunc(ctx, func() { s.end(Classify(context.Cause(ctx))) })()
	if err := t.Start(s.life); err != nil {
		s.end(Classify(err))
		s.close()
		return nil, s.ended()
	}
	return s, nil
}
