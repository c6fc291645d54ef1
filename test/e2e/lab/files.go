package lab

import (
	"os/exec"
	"path"
	"path/filepath"
)

// Files are read and written by commands on the machine, so that a symbolic link can never lead to the host.
// A relative path starts at /root.

// WriteFile writes a file, making its folder if need be. Content that starts with #! is made executable.
func (m *Machine) WriteFile(t T, name, content string) {
	t.Helper()
	const script = `mkdir -p "$(dirname "$1")" && cat >"$1" && if [ "$(head -c2 "$1")" = '#!' ]; then chmod +x "$1"; fi`
	m.Pipe(t, content, "sh", "-c", script, "sh", name)
}

// ReadFile returns a file's content.
func (m *Machine) ReadFile(t T, name string) string {
	t.Helper()
	return m.Run(t, "cat", "--", name)
}

// Exists reports whether there is a file or folder.
func (m *Machine) Exists(t T, name string) bool {
	t.Helper()
	return m.Try(t, "test", "-e", name).ExitCode == 0
}

// CopyTo copies a file or folder to the same path on another machine, replacing what is there.
func (m *Machine) CopyTo(t T, other *Machine, name string) {
	t.Helper()
	other.Run(t, "rm", "-rf", "--", name)
	other.unpack(t, m.Run(t, "tar", "-c", "-C", path.Dir(name), path.Base(name)), path.Dir(name))
}

// Upload copies a file or folder of the host into a folder of the machine.
func (m *Machine) Upload(t T, hostPath, dir string) {
	t.Helper()
	archive, err := exec.Command("tar", "-c", "-C", filepath.Dir(hostPath), filepath.Base(hostPath)).Output()
	must(t, err)
	m.unpack(t, string(archive), dir)
}

func (m *Machine) unpack(t T, archive, dir string) {
	t.Helper()
	m.Pipe(t, archive, "sh", "-c", `mkdir -p "$1" && tar -x --no-same-owner -C "$1"`, "sh", dir)
}
