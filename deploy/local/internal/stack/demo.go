package stack

import (
	"context"
	"net"
	"net/http"
	"time"

	"google.golang.org/grpc"

	"github.com/toolcrib/toolcrib/deploy/local/internal/demo"
	"github.com/toolcrib/toolcrib/internal/auth"
	catalogv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/catalog/v1"
	policyv1 "github.com/toolcrib/toolcrib/pkg/gen/toolcrib/policy/v1"
)

const demoPath = "/mcp"

func (s *stack) serveDemo(ctx context.Context) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.ports.demo().address())
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle(demoPath, demo.Handler())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, ErrorLog: s.status}
	go server.Serve(listener) //nolint:errcheck // It fails only once it is closed.
	s.stops = append(s.stops, func() { _ = server.Close() })
	return nil
}

// seedDemo sets the demo up on the first run, and on later ones only follows
// its port, so that what the user revoked or removed stays so.
func (s *stack) seedDemo(ctx context.Context) (demo.Grants, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	asAdmin := grpc.WithPerRPCCredentials(auth.Bearer(s.secrets.AdminToken))
	catalogConn, err := dial(s.catalogs[0].port, asAdmin)
	if err != nil {
		return demo.Grants{}, err
	}
	defer catalogConn.Close()
	policyConn, err := dial(s.policies[0].port, asAdmin)
	if err != nil {
		return demo.Grants{}, err
	}
	defer policyConn.Close()
	admin := demo.Admin{
		Catalog: catalogv1.NewCatalogServiceClient(catalogConn),
		Policy:  policyv1.NewPolicyServiceClient(policyConn),
		Runtime: policyv1.NewRuntimeServiceClient(policyConn),
	}

	url := "http://" + s.ports.demo().address() + demoPath
	previous, err := s.dir.DemoURL()
	switch {
	case err != nil:
	case previous == "":
		err = admin.Seed(ctx, url)
	default:
		err = admin.Resume(ctx, previous, url)
	}
	if err == nil {
		err = s.dir.SetDemoURL(url)
	}
	if err != nil {
		return demo.Grants{}, err
	}
	return admin.Grants(ctx), nil
}
