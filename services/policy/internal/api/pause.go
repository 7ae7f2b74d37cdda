package api

import (
	"context"

	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
)

func (s *policyService) Resume(ctx context.Context, _ *policyv1.ResumeRequest) (*policyv1.ResumeResponse, error) {
	resumed, err := s.Pause.Resume(ctx)
	if err != nil {
		return nil, err
	}
	return &policyv1.ResumeResponse{Resumed: resumed}, nil
}
