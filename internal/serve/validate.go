package serve

import (
	"context"
	"errors"
	"strings"

	"buf.build/go/protovalidate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"

	"github.com/toolcrib/toolcrib/internal/apierr"
)

const maxViolations = 5

// validator holds requests to the rules in the protos. Unlike the stock
// middleware, it answers with our ErrorInfo.
type validator struct{ rules protovalidate.Validator }

func (v validator) unary(ctx context.Context, req any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	if err := v.check(info.FullMethod, req); err != nil {
		return nil, err
	}
	return next(ctx, req)
}

func (v validator) stream(srv any, stream grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	return next(srv, validatedStream{stream, v, info.FullMethod})
}

type validatedStream struct {
	grpc.ServerStream
	validator validator
	method    string
}

func (s validatedStream) RecvMsg(m any) error {
	err := s.ServerStream.RecvMsg(m)
	if err == nil {
		return s.validator.check(s.method, m)
	}
	if st, ok := status.FromError(err); ok && s.Context().Err() == nil {
		return apierr.InvalidArgument.Errorf("cannot read the request: %s", st.Message())
	}
	return err
}

func (v validator) check(method string, req any) error {
	msg, ok := req.(proto.Message)
	if !ok || strings.HasPrefix(method, "/grpc.") {
		return nil
	}
	err := v.rules.Validate(msg)
	if invalid, ok := errors.AsType[*protovalidate.ValidationError](err); ok {
		var problems []string
		for _, violation := range invalid.Violations[:min(len(invalid.Violations), maxViolations)] {
			problems = append(problems, violation.String())
		}
		return apierr.InvalidArgument.Errorf("%s", strings.Join(problems, "; "))
	}
	// What bots send is cleaned where it is stored, so that it cannot fail a
	// call. An admin is better served by being told.
	if err != nil || strings.Contains(method, ".RuntimeService/") || strings.Contains(method, ".PeerService/") {
		return err
	}
	return RefuseNUL(msg)
}

// RefuseNUL returns an error that names a field holding NUL, which PostgreSQL
// cannot store.
func RefuseNUL(msg proto.Message) error {
	return protorange.Range(msg.ProtoReflect(), func(at protopath.Values) error {
		last := at.Index(-1)
		text, _ := last.Value.Interface().(string)
		if last.Step.Kind() == protopath.MapIndexStep {
			text += last.Step.MapIndex().String()
		}
		if strings.ContainsRune(text, 0) {
			return apierr.InvalidArgument.Errorf("%s: must not hold a NUL character", strings.TrimPrefix(at.Path[1:].String(), "."))
		}
		return nil
	})
}
