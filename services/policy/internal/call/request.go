package call

import (
	"cmp"
	"context"
	"encoding/json"
	"math"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/toolcrib/toolcrib/internal/apierr"
	"github.com/toolcrib/toolcrib/internal/auth"
	"github.com/toolcrib/toolcrib/internal/jsonv"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
	"github.com/toolcrib/toolcrib/services/policy/internal/decide"
)

// Subject works out which bot a request acts for. A bot's token gets the same
// answer for any other id, so that it cannot learn which bots exist.
func Subject(ctx context.Context, botID, userID string) (decide.Subject, error) {
	p := auth.From(ctx)
	if p.Role != auth.Bot {
		if botID == "" {
			return decide.Subject{}, apierr.InvalidArgument.Errorf("bot_id: is required, unless the token is a bot's own")
		}
		return decide.Subject{BotID: botID, User: userID}, nil
	}
	subject := decide.Subject{BotID: p.BotID, BotUID: p.BotUID}
	if cmp.Or(botID, p.BotID) != p.BotID || userID != "" {
		return subject, apierr.RoleDenied.Errorf("this token acts for bot %q alone, and can name neither another bot nor a user", p.BotID)
	}
	return subject, nil
}

// arguments returns a request's arguments as a checked JSON object.
func (o Options) arguments(req *policyv1.CallToolRequest) (string, error) {
	text := cmp.Or(req.GetArgumentsJson(), "{}")
	if args := req.GetArguments(); args != nil {
		if !exact(structpb.NewStructValue(args)) {
			return "", apierr.InvalidArgument.Errorf("arguments: a number is 2^53 or more in magnitude, and may have been rounded; send arguments_json instead")
		}
		data, err := json.Marshal(args.AsMap())
		if err != nil {
			return "", apierr.InvalidArgument.Errorf("arguments: %v", err)
		}
		text = string(data)
	}
	if err := o.CheckArguments(text); err != nil {
		return "", err
	}
	return text, nil
}

// CheckArguments refuses arguments that are past a limit, or that policy and a
// server could read differently.
func (o Options) CheckArguments(text string) error {
	if len(text) > int(o.MaxArgumentsBytes) {
		return apierr.TooLarge.Errorf("the arguments are %d bytes, and the limit is %v (--max-arguments-bytes)", len(text), o.MaxArgumentsBytes)
	}
	data := []byte(text)
	if jsonv.Depth(data) > o.MaxJSONDepth {
		return apierr.TooLarge.Errorf("the arguments nest deeper than %d (--max-json-depth)", o.MaxJSONDepth)
	}
	if err := jsonv.CheckObject(data); err != nil {
		return apierr.InvalidArgument.Errorf("arguments_json: %v", err)
	}
	return nil
}

// checkMeta refuses a _meta that is past a limit, or in which the catalog and a
// server could read different keys.
func (o Options) checkMeta(text string) error {
	if text == "" {
		return nil
	}
	if len(text) > maxMetaBytes {
		return apierr.TooLarge.Errorf("the call's _meta is %d bytes, and the limit is %d", len(text), maxMetaBytes)
	}
	data := []byte(text)
	if jsonv.Depth(data) > o.MaxJSONDepth {
		return apierr.TooLarge.Errorf("the call's _meta nests deeper than %d (--max-json-depth)", o.MaxJSONDepth)
	}
	if err := jsonv.CheckObject(data); err != nil {
		return apierr.InvalidArgument.Errorf("meta_json: %v", err)
	}
	return nil
}

func exact(v *structpb.Value) bool {
	for _, field := range v.GetStructValue().GetFields() {
		if !exact(field) {
			return false
		}
	}
	for _, item := range v.GetListValue().GetValues() {
		if !exact(item) {
			return false
		}
	}
	return math.Abs(v.GetNumberValue()) < 1<<53
}
