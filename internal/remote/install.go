package remote

import (
	"context"
	"fmt"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// copyScript unpacks the program as $1, which must have the digest $2. First it removes the copies
// whose connection's shell is gone, as after a power cut.
const copyScript = digestFunction + `for folder in "$3"*; do
	[ -d "/proc/${folder##*.}" ] || rm -rf "$folder"
done
mkdir -p -m 700 "${1%/*}" && gzip -dc >"$1" && chmod 700 "$1" || exit
found=$(digest "$1")
[ "${found%% *}" = "$2" ] || { echo "the copy has another digest than the original" >&2; exit 1; }
"$1" version >/dev/null`

// installScript copies and does not move, so that the file gets its folder's SELinux label.
const installScript = `new="${2%/*}/.kubeadm-vsphere.new"
trap 'rm -f "$new.$$"' EXIT
for left in "$new".*; do
	[ -d "/proc/${left##*.}" ] || rm -f "$left"
done
mkdir -p "${2%/*}" && cp "$1" "$new.$$" && chmod 755 "$new.$$" && sync "$new.$$" && mv -fT "$new.$$" "$2"`

// installed returns where this very program is on the node, or nothing.
func (m *sshMachine) installed() string {
	found := m.facts.Load()
	own, err := m.fleet.program(goArch(found.machine))
	switch {
	case err != nil: // whatever needs the program reports that
	case found.localDigest == own.digest:
		return localProgram
	case found.packagedDigest == own.digest:
		return packagedProgram
	}
	return ""
}

func (m *sshMachine) ProgramCurrent() bool { return m.installed() != "" }

// runnable returns the path of this very program on the node, and sends a temporary copy if it must.
func (m *sshMachine) runnable(ctx context.Context, conn *connection) (string, error) {
	if path := m.installed(); path != "" {
		return path, nil
	}
	own, err := m.fleet.program(goArch(conn.facts.machine))
	if err != nil {
		return "", err
	}
	copied, err := conn.copying.take(ctx)
	if err != nil {
		return "", err
	}
	defer copied()
	if conn.hasCopy {
		return conn.copyPath(), nil
	}
	compressed, err := own.compressed()
	if err != nil {
		return "", err
	}
	sent, err := m.fleet.uploads.take(ctx)
	if err != nil {
		return "", err
	}
	defer sent()
	result, err := m.run(ctx, conn, call{script: newScript("copy", copyScript, conn.copyPath(), own.digest, copyPrefix), input: compressed})
	if err != nil {
		return "", err
	}
	if result.status != 0 {
		return "", diag.WithFix(fmt.Errorf("kubeadm-vsphere cannot be copied to %s and run there: %s", m.node.Name, result.said),
			"see that /usr/local there is writable, allows programs and has 250 MB free, and that this build is static (CGO_ENABLED=0); "+
				"or install this build's package there")
	}
	conn.hasCopy = true
	return conn.copyPath(), nil
}

func (m *sshMachine) InstallProgram(ctx context.Context) error {
	if m.ProgramCurrent() {
		return nil
	}
	conn, err := m.acquire(ctx)
	if err != nil {
		return err
	}
	defer m.fleet.release(conn)
	source, err := m.runnable(ctx, conn)
	if err != nil || source != conn.copyPath() {
		return err
	}
	result, err := m.run(ctx, conn, call{script: newScript("install", installScript, source, localProgram)})
	if err != nil {
		return err
	}
	if result.status != 0 {
		return diag.WithFix(fmt.Errorf("%s cannot be installed on %s: %s", localProgram, m.node.Name, result.said),
			"see that its folder is writable and has room")
	}
	own, err := m.fleet.program(goArch(conn.facts.machine))
	if err != nil {
		return err
	}
	updated := conn.facts
	updated.localDigest = own.digest
	m.facts.Store(&updated)
	return nil
}
