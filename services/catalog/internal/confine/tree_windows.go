package confine

import "os/exec"

// tree is the server alone, since Windows has no signal for a group.
type tree struct {
	cmd *exec.Cmd
}

func runSupervisor() {}

func startTree(cmd *exec.Cmd) (*tree, error) { return &tree{cmd: cmd}, cmd.Start() }

func (t *tree) awaitServer() string {
	_ = t.cmd.Wait() // ProcessState has the outcome.
	return t.cmd.ProcessState.String()
}

func (t *tree) awaitRest() {}

func (t *tree) terminate() { _ = t.cmd.Process.Kill() }

func (t *tree) kill(gone <-chan struct{}) {
	t.terminate()
	<-gone
}
