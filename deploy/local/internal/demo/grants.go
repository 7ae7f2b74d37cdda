package demo

import (
	"context"

	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
)

// Grants says how much of the demo is as it was seeded.
type Grants struct {
	// Echo reports that the bot may call EchoRef.
	Echo bool
	// AddUngranted reports that only a grant keeps the bot from AddRef.
	AddUngranted bool
}

// Grants asks what the bot may call. An error, as for a deleted bot, reads as
// a demo that has nothing to show.
func (a Admin) Grants(ctx context.Context) Grants {
	check := func(ref string) *policyv1.CheckResponse {
		answer, _ := a.Runtime.Check(ctx, &policyv1.CheckRequest{BotId: BotID, Ref: ref})
		return answer
	}
	return Grants{
		Echo:         check(EchoRef).GetAllowed(),
		AddUngranted: check(AddRef).GetReason() == "NOT_GRANTED",
	}
}
