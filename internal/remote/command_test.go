//go:build realbin && linux

package remote_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/remote"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
)

func expectFiles(t *testing.T, n *node, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, n.files()); diff != "" {
		t.Errorf("the node's files (-want +got):\n%s", diff)
	}
}

func TestATemporaryCopyRunsAndLeavesNothing(t *testing.T) {
	s := newSite(t)
	n := s.bootKnown()
	write(t, n.dir+"/local/.kubeadm-vsphere-copy.999999999/kubeadm-vsphere", "from before a power cut")
	fleet := s.fleet(nil)
	machine, err := fleet.Open(t.Context(), n.Node)
	must(t, err)
	result, _, err := remote.Result[struct{ Platform string }](t.Context(), machine, remote.Command{Args: []string{"version"}})
	must(t, err)
	if !strings.HasPrefix(result.Platform, "linux/") || machine.ProgramCurrent() {
		t.Errorf("got %+v, and current is %t", result, machine.ProgramCurrent())
	}
	fleet.Close()
	expectFiles(t, n)
}

func TestTheProgramIsSentOnceAndThenCurrent(t *testing.T) {
	s := newSite(t)
	n := s.bootKnown()
	write(t, n.dir+"/local/bin/kubeadm-vsphere", "an older one")
	fleet := s.fleet(nil)
	machine, err := fleet.Open(t.Context(), n.Node)
	must(t, err)
	_, err = machine.Run(t.Context(), shell(""))
	must(t, err)
	must(t, machine.InstallProgram(t.Context()))
	if sent := strings.Count(read(t, n.dir+"/commands"), " copy\n"); sent != 1 || !machine.ProgramCurrent() {
		t.Errorf("it was sent %d times, and current is %t", sent, machine.ProgramCurrent())
	}
	fleet.Close()
	expectFiles(t, n, "local/bin", "local/bin/kubeadm-vsphere")
	if info, err := os.Stat(n.dir + "/local/bin/kubeadm-vsphere"); err != nil || info.Mode() != 0o755 {
		t.Errorf("the program is %v, %v", info, err)
	}

	before := n.commands()
	machine = s.open(n)
	must(t, machine.InstallProgram(t.Context()))
	_, err = machine.Run(t.Context(), shell(""))
	must(t, err)
	if got := n.commands() - before; got != 2 {
		t.Errorf("opening and running took %d commands, want 2", got)
	}
}

func TestOnlyTheSameBytesAreCurrentWithOrWithoutOpenSSL(t *testing.T) {
	const program = "#!/bin/sh\nexit 0\n"
	for _, broken := range []string{"openssl", "sha256sum"} {
		t.Run("without "+broken, func(t *testing.T) {
			s := newSite(t)
			n := s.bootKnown()
			write(t, s.dir+"/program", program)
			write(t, n.dir+"/local/bin/"+broken, "#!/bin/sh\nexit 127")
			open := func() remote.Machine {
				fleet := s.fleet(nil)
				fleet.SendProgram(s.dir + "/program")
				machine, err := fleet.Open(t.Context(), n.Node)
				must(t, err)
				return machine
			}
			must(t, open().InstallProgram(t.Context()))
			if !open().ProgramCurrent() {
				t.Error("the installed program is not current")
			}
			for _, other := range []string{"", "#!/bin/sh\n", "#!/bin/sh\nexit 1\n"} {
				write(t, n.dir+"/local/bin/kubeadm-vsphere", other)
				if open().ProgramCurrent() {
					t.Errorf("%q is current", other)
				}
			}
		})
	}
}

func TestAProgramThatCannotRunThereIsNotInstalled(t *testing.T) {
	s := newSite(t)
	n := s.bootKnown()
	write(t, s.dir+"/program", "#!/bin/sh\necho 'GLIBC_9 not found' >&2; exit 1")
	fleet := s.fleet(nil)
	fleet.SendProgram(s.dir + "/program")
	machine, err := fleet.Open(t.Context(), n.Node)
	must(t, err)
	if err := machine.InstallProgram(t.Context()); err == nil || !strings.Contains(diag.Describe(err), "GLIBC_9 not found") {
		t.Errorf("got %v", err)
	}
	fleet.Close()
	expectFiles(t, n)
}

func TestCommands(t *testing.T) {
	s := newSite(t)
	n := s.bootKnown().withProgram()
	machine := s.open(n)
	run := func(t *testing.T, command remote.Command) (lines []string, _ *remote.CommandError) {
		t.Helper()
		command.OnLine = func(line string) { lines = append(lines, line) }
		_, err := machine.Run(t.Context(), command)
		failure, failed := errors.AsType[*remote.CommandError](err)
		if !failed {
			must(t, err)
		}
		expectFiles(t, n, "local/bin", "local/bin/kubeadm-vsphere")
		return lines, failure
	}

	t.Run("words arrive as they are", func(t *testing.T) {
		words := []string{"", "a b", "it's", `"$(touch /run/x)"`, "`id`", "; exit 9", "one\ntwo\n", `\n\c\0\\`, "%s!*~", "-o", "é"}
		_, _ = run(t, shell(`printf '%s\0' "$@" >`+n.dir+"/words", words...))
		if diff := cmp.Diff(strings.Join(words, "\x00")+"\x00", read(t, n.dir+"/words")); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
	t.Run("files are private, and scripts run though /run is noexec", func(t *testing.T) {
		command := shell(`exec 3>&1 >&2; stat -c %a . bundle/key; cat bundle/key; sh -c ./install.sh; sh -c hooks/after; exec >&3`)
		command.Files = map[string][]byte{
			"bundle/key": []byte("hunter2\n"), "./install.sh": []byte("echo installed"), "hooks/after": []byte("#!/bin/sh\necho after"),
		}
		if lines, _ := run(t, command); !slices.Equal(lines, []string{"700", "600", "hunter2", "installed", "after"}) {
			t.Errorf("got %q", lines)
		}
		if strings.Contains(read(t, n.dir+"/commands"), "hunter2") {
			t.Error("a file's content is on the command line")
		}
	})
	t.Run("a file stays in the folder", func(t *testing.T) {
		_, failure := run(t, remote.Command{Args: []string{"version"}, Files: map[string][]byte{"../x": nil}})
		if failure == nil || failure.Message != `the file "../x" would be outside the working folder` {
			t.Errorf("got %+v", failure)
		}
	})
	t.Run("a real command's phase, error and fix", func(t *testing.T) {
		var phases []string
		_, failure := run(t, remote.Command{
			Args: []string{"check"}, Files: map[string][]byte{"cluster.yaml": []byte("apiVersion: kubeadm-vsphere.dev/v1alpha1\nkind: Cluster\n")},
			OnPhase: func(name, _ string) { phases = append(phases, name) },
		})
		if failure == nil || failure.Status != 2 || !slices.Equal(phases, []string{failure.Phase}) || len(failure.LastLines) > 0 ||
			!strings.Contains(failure.Message, "name: is required") || !strings.HasPrefix(diag.Fix(failure), "add it") {
			t.Errorf("got %#v after the phases %q", failure, phases)
		}
	})
	t.Run("a word that is no command", func(t *testing.T) {
		if _, failure := run(t, remote.Command{Args: []string{"chek"}}); failure == nil || failure.Status != 2 {
			t.Errorf("got %#v", failure)
		}
	})
	t.Run("a refusal", func(t *testing.T) {
		_, failure := run(t, shell(`printf %s "$1"; exit 1`, `{"findings": [{"severity": "warning", "message": "first"},
			{"severity": "error", "check": "swap-on", "message": "red \u001b[31m", "fix": "swapoff"}]}`))
		if failure == nil || failure.Status != 1 || failure.Message != `red \u001b[31m` || failure.Fix != "swapoff" ||
			len(failure.Findings) != 2 {
			t.Errorf("got %#v", failure)
		}
	})
	t.Run("status 255 is the command's own", func(t *testing.T) {
		_, failure := run(t, shell(`echo "last words" >&2; exit 255`))
		if failure == nil || failure.Status != 255 || !slices.Equal(failure.LastLines, []string{"last words"}) {
			t.Errorf("got %#v", failure)
		}
	})
	t.Run("text is bounded and cleaned", func(t *testing.T) {
		_, failure := run(t, shell(`exec >&2; seq 500; head -c 1000000 /dev/zero | tr '\0' x; printf '\n\033[2J\n'; exit 3`))
		want := []string{"500", strings.Repeat("x", 2000) + "...", `\u001b[2J`}
		if failure == nil || len(failure.LastLines) != 30 || !slices.Equal(failure.LastLines[27:], want) {
			t.Errorf("got %#v", failure)
		}
	})
	t.Run("no result is no success", func(t *testing.T) {
		if _, err := machine.Run(t.Context(), shell("exit 0")); err == nil || !strings.Contains(err.Error(), "no result") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("the folder of a killed run is swept", func(t *testing.T) {
		command := shell(`kill -9 $PPID`)
		command.Files = map[string][]byte{"./token": []byte("hunter2")}
		if _, err := machine.Run(t.Context(), command); err == nil || len(n.files()) != 6 {
			t.Fatalf("got %v and the files %q", err, n.files())
		}
		_, _ = run(t, shell(""))
	})
}

func TestReadFile(t *testing.T) {
	s := newSite(t)
	n := s.bootKnown()
	machine := s.open(n)
	for _, content := range []string{"", "\n", "no line end", "\x00\xff\r\n\n"} {
		write(t, n.dir+"/lib/it's $a file", content)
		if got, err := machine.ReadFile(t.Context(), "/var/lib/it's $a file"); err != nil || string(got) != content {
			t.Errorf("got %q, %v; want %q", got, err, content)
		}
	}
	if _, err := machine.ReadFile(t.Context(), "/var/lib/none"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
	write(t, n.dir+"/lib/huge", strings.Repeat("x", 17<<20))
	for name, want := range map[string]string{"/var/lib": "not a regular file", "/var/lib/huge": "more than 16 MiB"} {
		if _, err := machine.ReadFile(t.Context(), name); err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", name, err, want)
		}
	}
}

// bootBehindCable is bootKnown with a connection that can be cut.
func (s *site) bootBehindCable() (*node, *cable) {
	n := s.boot("cp-1").withProgram()
	c := newCable(s.t, n)
	s.configure("Port %d", c.port)
	s.know("127.0.0.1", &node{port: c.port}, n.hostKey)
	return n, c
}

func TestACommandOutlivesItsConnectionAndTheNextWaitsForIt(t *testing.T) {
	s := newSite(t)
	n, cable := s.bootBehindCable()
	machine := s.open(n)

	first := shell(`cd "$1"; echo begun >&2; until [ -e go ]; do echo waiting >&2; sleep .05; done; seq 200000 >&2; echo first >>order`, n.dir)
	first.Wait, first.Files = true, map[string][]byte{"token": []byte("hunter2")}
	first.OnLine = func(line string) {
		if line == "begun" {
			cable.cut()
		}
	}
	_, err := machine.Run(t.Context(), first)
	expectFinding(t, err, "host-unreachable", "connection was lost")

	// One that gives up while it waits must never start.
	ctx, giveUp := context.WithCancel(t.Context())
	abandoned := shell(`echo abandoned >>"$1/order"`, n.dir)
	abandoned.Wait, abandoned.OnLine = true, func(string) { giveUp() }
	if _, err := machine.Run(ctx, abandoned); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}

	var lines []string
	second := shell(`echo second >>"$1/order"`, n.dir)
	second.Wait, second.OnLine = true, func(line string) {
		lines = append(lines, line)
		write(t, n.dir+"/go", "")
	}
	_, err = machine.Run(t.Context(), second)
	must(t, err)
	if len(lines) != 1 || !strings.HasPrefix(lines[0], "Waiting for shell (process ") {
		t.Errorf("the second said %q", lines)
	}
	if order := read(t, n.dir+"/order"); order != "first\nsecond\n" {
		t.Errorf("the order is %q", order)
	}
	expectFiles(t, n, "local/bin", "local/bin/kubeadm-vsphere", "run/kubeadm-vsphere-run.lock")
}

func TestAfterALostConnectionTheVMProvesItselfAgain(t *testing.T) {
	s := newSite(t)
	n, cable := s.bootBehindCable()
	machine := s.open(n)
	write(t, n.dir+"/class/dmi/id/product_uuid", "42010203-0405-0607-0809-0a0b0c0d0eff")
	cable.cut()
	_, _ = machine.ReadFile(t.Context(), "/var/lib/none") // this one may be the first to notice
	_, err := machine.Run(t.Context(), shell(""))
	expectFinding(t, err, "host-wrong-vm")
}

func TestACommandWaitsForTheNodesLockOnlyIfAsked(t *testing.T) {
	s := newSite(t)
	n := s.bootKnown().withProgram()
	write(t, n.dir+"/lib/kubeadm-vsphere/lock", "upgrade (process 7)\n")
	lock, err := os.Open(n.dir + "/lib/kubeadm-vsphere/lock")
	must(t, err)
	must(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	machine := s.open(n)

	var lines []string
	command := remote.Command{Args: []string{"version"}, OnLine: func(line string) {
		lines = append(lines, line)
		_ = lock.Close()
	}}
	for _, want := range [][]string{nil, {"Waiting for upgrade (process 7), which is changing this node"}} {
		command.Wait = want != nil
		if _, err := machine.Run(t.Context(), command); err != nil || !slices.Equal(lines, want) {
			t.Errorf("got %q, %v; want %q", lines, err, want)
		}
	}
	if note := read(t, n.dir+"/run/kubeadm-vsphere-run.lock"); !strings.HasPrefix(note, "version (process ") {
		t.Errorf("to those that wait, it calls itself %q", note)
	}
}

func TestDial(t *testing.T) {
	s := newSite(t)
	machine := s.open(s.bootKnown())
	listener := testport.Listen(t)
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = io.CopyN(conn, conn, 4)
			_ = conn.Close()
		}
	}()
	ctx, cancel := context.WithCancel(t.Context())
	conn, err := machine.Dial(ctx, listener.Addr().String())
	must(t, err)
	cancel() // it bounds only the dialling
	defer conn.Close()
	_, _ = fmt.Fprint(conn, "ping")
	if echoed, err := io.ReadAll(conn); err != nil || string(echoed) != "ping" {
		t.Errorf("got %q, %v", echoed, err)
	}
	if _, err := machine.Dial(t.Context(), testport.Reserve(t).String()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("a closed port gives %v", err)
	}

	machine = s.open(s.bootKnown("AllowTcpForwarding no"))
	if _, err := machine.Dial(t.Context(), listener.Addr().String()); !errors.Is(err, remote.ErrNoForwarding) {
		t.Errorf("without forwarding it gives %v", err)
	}
}
