//go:build realbin && linux

package remote_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
)

// runUntilKilled is a workstation's process, whose command lasts until the site has a file named go.
func runUntilKilled(dir string) {
	fleet := remote.NewFleet(&bootstrap.Cluster{SSH: bootstrap.SSH{ConfigFile: dir + "/ssh_config"}}, nil)
	fleet.SendProgram("/proc/self/exe")
	machine, err := fleet.Open(context.Background(), planned("cp-1"))
	if err == nil {
		command := shell(`cd "$1"; echo begun >&2; while [ ! -e go ] && [ -e id ]; do sleep .05; done; echo more >&2; touch finished`, dir)
		command.OnLine = func(line string) { fmt.Println(line) }
		_, err = machine.Run(context.Background(), command)
	}
	fmt.Println(err)
	os.Exit(1)
}

func TestAKillLeavesNoConnectionAndNoCopy(t *testing.T) {
	s := newSite(t)
	n := s.bootKnown()
	workstation := &exec.Cmd{Path: "/proc/self/exe", Args: []string{"workstation", s.dir}, Env: append(os.Environ(), "TMPDIR="+shortFolder(t))}
	printed, err := workstation.StdoutPipe()
	must(t, err)
	must(t, workstation.Start())
	line, _ := bufio.NewReader(printed).ReadString('\n')
	_ = workstation.Process.Kill()
	_ = workstation.Wait()
	if line != "begun\n" {
		t.Fatalf("it printed %q", line)
	}

	eventually(t, "ssh has logged out and the copy is gone", func() bool {
		hasCopy := slices.ContainsFunc(n.files(), func(name string) bool { return strings.HasPrefix(name, "local/") })
		log := read(t, n.dir+"/log")
		return (strings.Contains(log, "Disconnected from user") || strings.Contains(log, "Connection closed")) && !hasCopy
	})
	write(t, s.dir+"/go", "")
	eventually(t, "the command has finished and cleaned up", func() bool {
		_, err := os.Stat(s.dir + "/finished")
		return err == nil && len(n.files()) == 0
	})
}

// shortFolder can hold control sockets.
func shortFolder(t *testing.T) string {
	dir, err := os.MkdirTemp("/tmp", "")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func TestIdleConnectionsAreBoundedAndCloseEndsTheRest(t *testing.T) {
	s := newSite(t)
	n := s.bootKnown()
	sockets := shortFolder(t)
	t.Setenv("TMPDIR", sockets)
	write(t, n.dir+"/lib/file", "content")
	expectOpen := func(want int) {
		t.Helper()
		eventually(t, fmt.Sprintf("%d connections are open", want), func() bool {
			log := read(t, n.dir+"/log")
			return strings.Count(log, "Accepted publickey")-strings.Count(log, "Disconnected from user") == want
		})
	}
	fleet := s.fleet(nil)
	fleet.KeepIdle(2)
	var machines []remote.Machine
	for _, name := range []string{"w-1", "w-2", "w-3", "w-4"} {
		machine, err := fleet.Open(t.Context(), planned(name))
		must(t, err)
		machines = append(machines, machine)
	}
	expectOpen(2)

	var reading sync.WaitGroup
	for range 15 { // more than sshd allows on one connection at once
		reading.Go(func() {
			if got, err := machines[0].ReadFile(t.Context(), "/var/lib/file"); string(got) != "content" {
				t.Errorf("after its connection was closed, a machine gives %q, %v", got, err)
			}
		})
	}
	reading.Wait()
	expectOpen(2)

	fleet.Close()
	expectOpen(0)
	_, err := machines[0].ReadFile(t.Context(), "/var/lib/file")
	if left, _ := os.ReadDir(sockets); len(left) > 0 || err == nil {
		t.Errorf("after Close, %v is left and a machine gives the error %v", left, err)
	}
}
