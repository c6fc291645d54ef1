package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"
)

const (
	bootLoaderName = "lab-boot-loader"
	booted         = "booted"
	upperDir       = "disk"
)

// bootSpec is what the test tells a machine's boot loader.
type bootSpec struct {
	HostName string
	// Dir holds the machine's own files, which are laid over RootFS.
	Dir, RootFS string
	// ReadOnly maps paths in the machine to paths on the host.
	ReadOnly map[string]string
	Cgroups  []hierarchy
	// Firmware is the content of /sys/class/dmi/id.
	Firmware map[string]string
	Forward  bool
	Init     []string
}

// ActAsBootLoader comes first in a program that starts a lab, since that program doubles as each machine's boot loader.
// It returns only where this process is not one.
func ActAsBootLoader() {
	if os.Args[0] == bootLoaderName {
		bootLoader()
	}
}

// bootLoader runs as the first process of new namespaces. It builds the machine's file system and becomes its init.
// The outcome goes to descriptor 3.
func bootLoader() {
	runtime.LockOSThread() // The cgroup namespace, capabilities and parent-death signal belong to the thread that execs.
	report := os.NewFile(3, "report")
	unix.CloseOnExec(3)
	fmt.Fprint(report, loadAndExec(report))
	os.Exit(1)
}

func loadAndExec(report *os.File) error {
	if os.Getpid() != 1 {
		return errors.New("the boot loader must run in namespaces of its own")
	}
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return err
	}
	var spec bootSpec
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return err
	}

	root := &rootBuilder{root: filepath.Join(spec.Dir, "root")}
	root.do(func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") })
	root.do(func() error { return unix.Unshare(unix.CLONE_NEWCGROUP) })
	root.do(func() error { return unix.Sethostname([]byte(spec.HostName)) })
	root.disks(spec)
	root.devices()
	root.proc(spec.Forward)
	root.sys(spec.Firmware)
	root.cgroups(spec.Cgroups)
	root.pivot()
	// These act on the whole host, whatever the namespace.
	for _, capability := range []uintptr{unix.CAP_SYS_TIME, unix.CAP_SYS_MODULE, unix.CAP_SYS_RAWIO} {
		root.do(func() error { return unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) })
	}
	if root.err != nil {
		return root.err
	}
	fmt.Fprint(report, booted)
	return unix.Exec(spec.Init[0], spec.Init, []string{"container=lab"})
}

func (b *rootBuilder) disks(spec bootSpec) {
	upper, work := filepath.Join(spec.Dir, upperDir), filepath.Join(spec.Dir, "overlay-work")
	b.do(func() error { return os.MkdirAll(work, 0o755) })
	b.mount("overlay", "/", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", spec.RootFS, upper, work))
	// containerd cannot stack its own overlays on an overlay, and the kubelet wants to find a real disk.
	for _, name := range []string{"containerd", "kubelet", "etcd"} {
		source := filepath.Join(spec.Dir, name)
		b.do(func() error { return os.MkdirAll(source, 0o700) })
		b.bind(source, "/var/lib/"+name)
	}
	for path, source := range spec.ReadOnly {
		b.bind(source, path)
		b.makeReadOnly(path)
	}
	b.mount("tmpfs", "/run", 0, "mode=755")
}

func (b *rootBuilder) devices() {
	b.mount("tmpfs", "/dev", 0, "mode=755")
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		b.bind("/dev/"+name, "/dev/"+name)
	}
	b.mount("devpts", "/dev/pts", 0, "newinstance,ptmxmode=666")
	b.mount("tmpfs", "/dev/shm", 0, "mode=1777")
	b.link("pts/ptmx", "/dev/ptmx")
	b.link("null", "/dev/kmsg")
	b.link("/proc/self/fd", "/dev/fd")
	for fd, name := range []string{"stdin", "stdout", "stderr"} {
		b.link(fmt.Sprint("/proc/self/fd/", fd), "/dev/"+name)
	}
}

// proc mounts /proc. Under /proc/sys only net/ is the machine's own, so the rest is read-only,
// with plain files over the values that the kubelet insists on.
func (b *rootBuilder) proc(forward bool) {
	b.mount("proc", "/proc", 0, "")
	b.bind(b.path("/proc/sys"), "/proc/sys")
	b.bind(b.path("/proc/sys/net"), "/proc/sys/net")
	b.makeReadOnly("/proc/sys")
	forwarding := "0"
	if forward {
		forwarding = "1"
	}
	b.write("/proc/sys/net/ipv4/ip_forward", forwarding)
	for name, value := range map[string]string{
		"vm/overcommit_memory":      "1",
		"vm/panic_on_oom":           "0",
		"kernel/panic":              "10",
		"kernel/panic_on_oops":      "1",
		"kernel/keys/root_maxkeys":  "1000000",
		"kernel/keys/root_maxbytes": "25000000",
		"kernel/random/boot_id":     uuid.NewString(),
	} {
		b.write("/run/lab/sysctl/"+name, value)
		b.bind(b.path("/run/lab/sysctl/"+name), "/proc/sys/"+name)
	}
}

// sys mounts /sys with a /sys/class that looks like a VM's: it has SMBIOS, and a device behind each NIC.
func (b *rootBuilder) sys(firmware map[string]string) {
	b.mount("sysfs", "/sys", unix.MS_RDONLY, "")
	if firmware == nil {
		return
	}
	const realSys = "/run/lab/sys"
	b.mount("sysfs", realSys, unix.MS_RDONLY, "")
	b.mount("tmpfs", "/sys/class", 0, "mode=755")
	for _, class := range b.list(realSys + "/class") {
		if class != "dmi" && class != "net" {
			b.link(realSys+"/class/"+class, "/sys/class/"+class)
		}
	}
	for name, value := range firmware {
		b.write("/sys/class/dmi/id/"+name, value)
	}
	for _, nic := range b.list(realSys + "/class/net") {
		for _, attribute := range b.list(realSys + "/class/net/" + nic) {
			b.link(filepath.Join(realSys, "class/net", nic, attribute), filepath.Join("/sys/class/net", nic, attribute))
		}
		if strings.HasPrefix(nic, "eth") {
			b.write("/sys/class/net/"+nic+"/device/vendor", "0x15ad")
		}
	}
}

func (b *rootBuilder) cgroups(hierarchies []hierarchy) {
	if len(hierarchies) == 1 && hierarchies[0].Mount == "." {
		b.mount("cgroup2", cgroupRoot, 0, "")
		return
	}
	b.mount("tmpfs", cgroupRoot, 0, "mode=755")
	for _, h := range hierarchies {
		dir := filepath.Join(cgroupRoot, h.Mount)
		switch {
		case h.Controllers == "":
			b.mount("cgroup2", dir, 0, "")
		case strings.HasPrefix(h.Controllers, "name="):
			b.mount("cgroup", dir, 0, "none,"+h.Controllers)
		default:
			b.mount("cgroup", dir, 0, h.Controllers)
		}
		if names := strings.Split(h.Mount, ","); len(names) > 1 {
			for _, name := range names {
				b.link(h.Mount, filepath.Join(cgroupRoot, name))
			}
		}
	}
	b.makeReadOnly(cgroupRoot) // Or systemd would mount, for the whole host, the controllers that it lacks.
}

func (b *rootBuilder) pivot() {
	b.do(func() error { return unix.Chdir(b.root) })
	b.do(func() error { return unix.PivotRoot(".", ".") })
	b.do(func() error { return unix.Unmount(".", unix.MNT_DETACH) })
	b.do(func() error { return unix.Chdir("/") })
	b.do(func() error { return unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "") })
}
