package testbin

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// process is a server that runs until its test ends.
type process struct {
	log    string
	exited chan struct{}
}

func start(t testing.TB, dir, program string, args ...string) *process {
	t.Helper()
	p := &process{log: filepath.Join(dir, filepath.Base(program)+".log"), exited: make(chan struct{})}
	log, err := os.Create(p.log)
	must(t, err)
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = dieWithParent()
	must(t, cmd.Start())
	must(t, log.Close())
	go func() {
		_ = cmd.Wait()
		close(p.exited)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		<-p.exited
	})
	return p
}

func (p *process) lastOutput() string {
	const limit = 4 << 10
	output, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(output[max(0, len(output)-limit):])
}

// Start runs a server until the test ends.
func Start(t testing.TB, program string, args ...string) {
	t.Helper()
	start(t, t.TempDir(), program, args...)
}
