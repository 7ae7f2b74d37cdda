package registry

import (
	"bytes"

	"github.com/google/uuid"

	"github.com/toolcrib/toolcrib/internal/apierr"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	"github.com/toolcrib/toolcrib/services/catalog/internal/confine"
	"github.com/toolcrib/toolcrib/services/catalog/internal/endpoint"
)

// buildEndpoint returns a server's endpoint as stored, and refuses a process
// that may not run. An endpoint that stays as it is passes, so that a stored
// server can be disabled whatever the operator has ruled out since.
func (r *Registry) buildEndpoint(uid uuid.UUID, server *catalogv1.Server, variables endpoint.Variables, old endpoint.Endpoint) (endpoint.Endpoint, error) {
	// A new command comes first, or the admin would be asked for secrets to give it.
	command := server.GetStdio().GetCommand()
	if command != "" && (old.Stdio == nil || old.Stdio.Command != command) {
		if err := r.checkProcess(confine.Process{Command: command}); err != nil {
			return endpoint.Endpoint{}, err
		}
	}
	built, err := endpoint.Build(r.Ring(), uid, server, variables, old)
	if err != nil || built.Stdio == nil || bytes.Equal(built.Encode(), old.Encode()) {
		return built, err
	}
	// The request may hold placeholders, so the values come from what was built.
	target, err := built.Open(r.Ring(), uid)
	if err != nil {
		return built, err
	}
	return built, r.checkProcess(confine.Process{
		Command: target.Stdio.Command,
		Args:    target.Stdio.Args,
		Env:     target.Stdio.Env,
		Dir:     target.Stdio.Dir,
	})
}

func (r *Registry) checkProcess(p confine.Process) error {
	if err := r.CheckProcess(p); err != nil {
		return apierr.CommandNotAllowed.Errorf("%v", err)
	}
	return nil
}
