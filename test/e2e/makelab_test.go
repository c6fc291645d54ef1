package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestMakeLabKeepsItsPromisesToAScript(t *testing.T) {
	m := newMakeLab(t, "NODES=cp-1", "KUBERNETES=1.33.4", "SCRIPT=test/e2e/testdata/lab-promises.sh")
	m.start(t)
	m.waitFor(t, "every promise is kept")
	if status := m.wait(t); status != 0 {
		t.Errorf("make ended with status %d", status)
	}
}

func TestMakeLabFailsWithItsScript(t *testing.T) {
	m := newMakeLab(t, "NODES=w-1", scriptVariable(t, "sleep 1000 &\necho on its way out >&2\nexit 7"))
	m.start(t)
	if m.wait(t) == 0 || !strings.Contains(m.output(t), "on its way out\nlab: the script ended with status 7\n") {
		t.Error("want a failure that names status 7")
	}
}

func TestMakeLabEndsAtCtrlCWhileAMachineStarts(t *testing.T) {
	// The lab starts the first two, and the script the third.
	for _, machine := range []string{"workstation", "w-1", "w-2"} {
		t.Run(machine, func(t *testing.T) {
			m := newMakeLab(t, "NODES=w-1", scriptVariable(t, "lab add w-2\nsleep 1000"))
			m.start(t)
			m.waitForMachine(t, machine)
			m.signal(t, syscall.SIGINT)
			if m.wait(t) == 0 || !strings.Contains(m.output(t), "Error 130") {
				t.Error("want make to report status 130")
			}
		})
	}
}

func TestMakeLabEndsAStubbornScriptThoughCtrlCIsPressedTwice(t *testing.T) {
	m := newMakeLab(t, "NODES=w-1", scriptVariable(t, "trap 'echo trapped' INT\necho waiting\nwhile :; do sleep 1; done"))
	m.start(t)
	for _, text := range []string{"waiting\n", "trapped\n"} {
		m.waitFor(t, text)
		m.signal(t, syscall.SIGINT)
	}
	// After the second, make no longer waits for the lab.
	lab.Eventually(t, "nothing of the lab is left", func() error { return m.leftovers(t) })
}

func TestMakeLabGivesATerminalAShell(t *testing.T) {
	keyboard, terminal := openTerminal(t)
	before := terminalModes(t, terminal)
	m := newMakeLab(t, "NODES=w-1")
	m.startOn(t, keyboard, terminal)
	press := func(keys, answer string) {
		t.Helper()
		_, err := keyboard.WriteString(keys)
		fatalIf(t, err)
		m.waitFor(t, answer)
	}

	m.waitFor(t, "root@workstation:~# ")
	// The sums tell a command's output from the echo of its keys.
	press("sh -c 'echo asleep-$((1+1)); exec sleep 1000'\r", "asleep-2")
	press("\x03", "^C")
	press("echo status-$?\r", "status-130")
	// Keys that are pressed before ssh has ended go to ssh.
	press("ssh -t w-1 'echo $HOSTNAME has $(tty)'; echo back-$((2+3))\r", "back-5")
	m.waitFor(t, "w-1 has /dev/pts/")
	press("until [ \"$(stty size)\" = '50 132' ]; do sleep 0.1; done; echo resized-$((1+2))\r", "done; echo")
	fatalIf(t, unix.IoctlSetWinsize(int(terminal.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: 132}))
	m.waitFor(t, "resized-3")
	press("false; exit\r", "exit")
	if status := m.wait(t); status != 0 {
		t.Errorf("make ended with status %d", status)
	}
	if after := terminalModes(t, terminal); after != before {
		t.Errorf("the terminal's modes were %+v, and are %+v", before, after)
	}
}

func TestMakeLabRefusesWhatItCannotGive(t *testing.T) {
	for want, session := range map[string]lab.Session{
		"NODES has none beside other names": {Nodes: []string{"none", "w-1"}},
		"NODES has w-1 twice":               {Nodes: []string{"w-1", "w-2", "w-1"}},
		`"../w" is not a host name`:         {Nodes: []string{"../w"}},
		"workstation is the lab's own name": {Nodes: []string{"workstation"}},
		"has addresses for 50":              {Nodes: make([]string, 51)},
		"no 1.34.0; choose among 1.29.4":    {Kubernetes: "1.34.0"},
		"SCRIPT: open missing.sh":           {Script: "missing.sh"},
	} {
		if err := session.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// scriptVariable writes a script, and returns make's argument for it. The space in the name must do no harm.
func scriptVariable(t *testing.T, script string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "a script")
	fatalIf(t, os.WriteFile(path, []byte(script), 0o600))
	return "SCRIPT=" + path
}

// openTerminal returns the two ends of a new terminal of 24 rows and 200 columns.
func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	t.Helper()
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	fatalIf(t, err)
	t.Cleanup(func() { keyboard.Close() })
	fatalIf(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	fatalIf(t, err)
	terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	fatalIf(t, err)
	t.Cleanup(func() { terminal.Close() })
	fatalIf(t, unix.IoctlSetWinsize(int(terminal.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 200}))
	return keyboard, terminal
}

func terminalModes(t *testing.T, terminal *os.File) unix.Termios {
	t.Helper()
	modes, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
	fatalIf(t, err)
	return *modes
}
