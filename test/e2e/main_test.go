// Package e2e tests the built services from outside, over their sockets.
package e2e

import (
	"testing"

	"github.com/toolcrib/toolcrib/test/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
