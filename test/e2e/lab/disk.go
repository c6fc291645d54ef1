package lab

import (
	"cmp"
	"embed"
	"io/fs"
	"strings"

	"github.com/google/uuid"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

// disks has the files of every VM in vmfs, of one that is ready for kubeadm in nodefs, and of a bare one in barefs.
// A clone is a bare one with clonefs too.
//
//go:embed vmfs nodefs barefs clonefs
var disks embed.FS

// maskedUnits would act on the host, or only waste its time.
var maskedUnits = strings.Fields(`
	systemd-binfmt.service proc-sys-fs-binfmt_misc.automount systemd-modules-load.service
	systemd-pstore.service systemd-random-seed.service systemd-journald-audit.socket
	sys-kernel-debug.mount sys-kernel-tracing.mount sys-kernel-config.mount sys-fs-fuse-connections.mount dev-hugepages.mount
	getty.target console-getty.service timers.target`)

// installOS writes a node's disk.
func (n *Node) installOS(t T) {
	t.Helper()
	n.installTree(t, "vmfs")
	n.installFile(t, "/etc/machine-id", strings.ReplaceAll(uuid.NewString(), "-", "")+"\n")
	n.maskUnits(t, maskedUnits...)
	n.enableUnit(t, "open-vm-tools.service")
	if !n.spec.NoCNI {
		n.installFile(t, cniFile, n.cniConfig())
	}
	if n.spec.Bare {
		n.installBare(t)
	} else {
		n.installKubernetes(t, strings.TrimPrefix(cmp.Or(n.spec.Version, testbin.Latest), "v"))
	}
}

// installKubernetes takes no time, since its programs are links.
func (n *Node) installKubernetes(t T, version string) {
	t.Helper()
	n.installTree(t, "nodefs")
	n.maskUnits(t, "systemd-sysctl.service")
	n.enableUnit(t, "kubelet.service")
	for _, program := range kubernetesPackages {
		testbin.Path(t, version, program)
		n.installLink(t, "/usr/bin/"+program, "/lab/kubernetes/"+version+"/bin/"+program)
	}
	testbin.Tool(t, "bin", "crictl")
	n.installLink(t, "/usr/bin/crictl", "/lab/tools/crictl")
}

func (m *Machine) installTree(t T, tree string) {
	t.Helper()
	must(t, fs.WalkDir(disks, tree, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := disks.ReadFile(path)
		m.installFile(t, strings.TrimPrefix(path, tree), string(content))
		return err
	}))
}

func (m *Machine) maskUnits(t T, units ...string) {
	t.Helper()
	for _, unit := range units {
		m.installLink(t, "/etc/systemd/system/"+unit, "/dev/null")
	}
}

func (m *Machine) enableUnit(t T, unit string) {
	t.Helper()
	m.installLink(t, "/etc/systemd/system/multi-user.target.wants/"+unit, "/usr/lib/systemd/system/"+unit)
}
