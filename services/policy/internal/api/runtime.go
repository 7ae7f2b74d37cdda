package api

import (
	"context"
	"time"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/page"
	"github.com/toolcrib/toolcrib/internal/wire"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/call"
	"github.com/toolcrib/toolcrib/services/policy/internal/decide"
	"github.com/toolcrib/toolcrib/services/policy/internal/grant"
)

func (s *runtimeService) ListTools(ctx context.Context, req *policyv1.ListToolsRequest) (*policyv1.ListToolsResponse, error) {
	subject, err := call.Subject(ctx, req.GetBotId(), req.GetUserId())
	if err != nil {
		return nil, err
	}
	p, err := page.OpenTools(req)
	if err != nil {
		return nil, err
	}
	var maxWait *time.Duration
	if p.First() {
		maxWait = new(wire.MaxWait(req.GetMaxWait()))
	}
	offers, err := s.Decider.Offers(ctx, subject, maxWait)
	if err != nil {
		return nil, err
	}
	for _, offer := range offers {
		if !p.Add(offer.Status(), offer.List.Version, offer.Tools) {
			break
		}
	}
	token, err := p.Token()
	return &policyv1.ListToolsResponse{Tools: p.Tools, Servers: p.Servers, NextPageToken: token}, err
}

func (s *runtimeService) Check(ctx context.Context, req *policyv1.CheckRequest) (*policyv1.CheckResponse, error) {
	subject, err := call.Subject(ctx, req.GetBotId(), req.GetUserId())
	if err == nil && req.GetArgumentsJson() != "" {
		err = s.Caller.CheckArguments(req.GetArgumentsJson())
	}
	if err != nil {
		return nil, err
	}
	decision, err := s.Decider.Decide(ctx, decide.Question{
		Subject: subject, Kind: grant.Kind(req.GetKind()), Ref: req.GetRef(), Arguments: req.GetArgumentsJson(),
	})
	switch refusal := decision.Refusal; {
	case err != nil:
		return nil, err
	case refusal == nil:
		return &policyv1.CheckResponse{Allowed: true}, nil
	case refusal.Reason == apierr.UpstreamUnavailable:
		// Not knowing a server's tools is no denial.
		return nil, refusal
	default:
		return &policyv1.CheckResponse{Reason: string(refusal.Reason), Message: refusal.Message}, nil
	}
}

func (s *runtimeService) CallTool(ctx context.Context, req *policyv1.CallToolRequest) (*policyv1.CallToolResponse, error) {
	return s.Caller.Call(ctx, req)
}

func (s *runtimeService) StartAuthorization(ctx context.Context, req *policyv1.StartAuthorizationRequest) (*policyv1.StartAuthorizationResponse, error) {
	return s.Caller.Authorize(ctx, req)
}
