package main

import (
	"context"
	"fmt"

	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
)

type resumeCommand struct {
	Remote remote `embed:""`
}

func (c *resumeCommand) Run(ctx context.Context) error {
	return c.Remote.use(func(policy policyv1.PolicyServiceClient) error {
		resp, err := policy.Resume(ctx, &policyv1.ResumeRequest{})
		if err != nil {
			return err
		}
		if resp.GetResumed() {
			fmt.Println("Resumed. Policy serves everyone again.")
		} else {
			fmt.Println("Policy was not paused.")
		}
		return nil
	})
}
