package serve

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	middleware "github.com/grpc-ecosystem/go-grpc-middleware/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/pg"
)

// entry gathers one RPC's log line. Requests and responses are never logged.
type entry struct {
	method    string
	start     time.Time
	principal string
}

type entryKey struct{}

func begin(ctx context.Context, method string) context.Context {
	return context.WithValue(ctx, entryKey{}, &entry{method: method, start: time.Now()})
}

func entryOf(ctx context.Context) *entry {
	e, _ := ctx.Value(entryKey{}).(*entry)
	return e
}

func edgeUnary(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	ctx = begin(ctx, info.FullMethod)
	resp, err := next(ctx, req)
	return resp, finish(ctx, err)
}

func edgeStream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	ctx := begin(stream.Context(), info.FullMethod)
	return finish(ctx, next(srv, &middleware.WrappedServerStream{ServerStream: stream, WrappedContext: ctx}))
}

// finish logs an RPC, once, and returns the error that its caller may see.
func finish(ctx context.Context, err error) error {
	e := entryOf(ctx)
	log := func(level slog.Level, more ...slog.Attr) {
		slog.LogAttrs(ctx, level, "rpc", append(more, slog.String("method", e.method),
			slog.String("principal", e.principal), slog.Duration("took", time.Since(e.start)))...)
	}
	if err == nil {
		if slog.Default().Enabled(ctx, slog.LevelDebug) {
			log(slog.LevelDebug)
		}
		return nil
	}
	if strings.HasPrefix(e.method, "/grpc.") && apierr.As(err) == nil {
		// Health and reflection have their own contracts.
		return err
	}
	public := Public(ctx, err)
	log(LevelOf(public), slog.String("reason", string(public.Reason)), slog.String("error", err.Error()))
	return public.GRPCStatus().Err()
}

// Public returns what the caller of a request may be told about err.
func Public(ctx context.Context, err error) *apierr.Error {
	switch public := apierr.As(err); {
	case public != nil:
		return public
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return apierr.DeadlineExceeded.Errorf("the request's deadline passed")
	case ctx.Err() != nil:
		return apierr.Cancelled.Errorf("the request was cancelled")
	case pg.Unavailable(err):
		return apierr.DatabaseUnavailable.Errorf("the service cannot use its database, and changed nothing; try again")
	default:
		return apierr.Internal.Errorf("internal error; the service's log has the cause")
	}
}

// LevelOf says how loudly a request's error is logged.
func LevelOf(e *apierr.Error) slog.Level {
	switch e.Reason.Code() {
	case codes.Internal:
		return slog.LevelError
	case codes.Unavailable, codes.Unknown:
		return slog.LevelWarn
	case codes.Canceled:
		return slog.LevelDebug
	default:
		return slog.LevelInfo
	}
}
