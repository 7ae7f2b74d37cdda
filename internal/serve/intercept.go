package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"runtime/debug"
	"slices"
	"strings"

	"buf.build/go/protovalidate"
	middleware "github.com/grpc-ecosystem/go-grpc-middleware/v2"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"google.golang.org/grpc"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/auth"
)

// intercept returns the chain that every RPC passes through, outermost first.
func intercept(stopping context.Context, guard auth.Guard) ([]grpc.ServerOption, error) {
	rules, err := protovalidate.New()
	if err != nil {
		return nil, err
	}
	v := validator{rules}
	a := admission{guard, stopping}
	recovered := recovery.WithRecoveryHandler(func(p any) error { return fmt.Errorf("panic: %v\n%s", p, debug.Stack()) })
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(edgeUnary, recovery.UnaryServerInterceptor(recovered), a.unary, v.unary),
		grpc.ChainStreamInterceptor(edgeStream, recovery.StreamServerInterceptor(recovered), a.stream, v.stream),
	}, nil
}

// admission applies the guard.
type admission struct {
	guard    auth.Guard
	stopping context.Context
}

func (a admission) admit(ctx context.Context, method string) (context.Context, error) {
	p, err := a.guard.Recalling(method).Admit(ctx, method)
	entryOf(ctx).principal = p.Name
	return auth.NewContext(ctx, p), err
}

func (a admission) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	ctx, err := a.admit(ctx, info.FullMethod)
	if err != nil {
		return nil, err
	}
	resp, err := next(ctx, req)
	return resp, a.confirm(ctx, info.FullMethod, err)
}

// confirm gives a token that has ended its own refusal, in place of one that a request
// can meet before its method checks the token.
func (a admission) confirm(ctx context.Context, method string, err error) error {
	if err == nil || !auth.From(ctx).Unconfirmed {
		return err
	}
	early := []apierr.Reason{apierr.InvalidArgument, apierr.InvalidPageToken, apierr.TooLarge, apierr.RoleDenied, apierr.Overloaded}
	if !slices.Contains(early, apierr.ReasonOf(err)) {
		return err
	}
	// The token's end may cancel ctx at this very moment.
	if _, refusal := a.guard.Admit(context.WithoutCancel(ctx), method); apierr.ReasonOf(refusal) == apierr.Unauthenticated {
		return refusal
	}
	return err
}

// stream also ends a stream whose caller would no longer be admitted, and at
// shutdown one that would never end by itself.
func (a admission) stream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	ctx, err := a.admit(stream.Context(), info.FullMethod)
	if err != nil {
		return err
	}
	ctx, cancel := auth.While(ctx, func(ctx context.Context) error {
		_, err := a.guard.Admit(ctx, info.FullMethod)
		return err
	})
	defer cancel(nil)
	if strings.HasPrefix(path.Base(info.FullMethod), "Watch") {
		defer context.AfterFunc(a.stopping, func() {
			cancel(apierr.ShuttingDown.Errorf("this replica is stopping; open the stream again"))
		})()
	}

	err = next(srv, &middleware.WrappedServerStream{ServerStream: stream, WrappedContext: ctx})
	// Any other reason would say of a call that it did not run.
	mayHaveRun := apierr.ReasonOf(err) == apierr.CallOutcomeUnknown
	if cause := context.Cause(ctx); err != nil && !mayHaveRun && cause != nil && !errors.Is(cause, ctx.Err()) {
		slog.DebugContext(ctx, "stream ended by the server", "error", err)
		return cause
	}
	return a.confirm(ctx, info.FullMethod, err)
}
