package reset

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// mount is a line of /proc/self/mountinfo. root is the folder of the file system that is mounted at point.
type mount struct{ root, point, fileSystem string }

var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

func readMounts(h *host.Host) (mounts []mount, _ error) {
	text, err := h.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(text)) {
		own, common, _ := strings.Cut(line, " - ")
		fields := strings.Split(own, " ")
		fileSystem, _, _ := strings.Cut(common, " ")
		if len(fields) < 5 || fileSystem == "" {
			return nil, fmt.Errorf("/proc/self/mountinfo has the line %q", line)
		}
		mounts = append(mounts, mount{unescapeMount.Replace(fields[3]), unescapeMount.Replace(fields[4]), fileSystem})
	}
	return mounts, nil
}

// ephemeralVolumes are the folders of the kinds of volume that end with their pod.
var ephemeralVolumes = []string{
	"kubernetes.io~configmap", "kubernetes.io~downward-api", "kubernetes.io~empty-dir", "kubernetes.io~projected", "kubernetes.io~secret",
}

// holdsData is false for a pod's token, say, and for a subPath of its ConfigMap.
func (m mount) holdsData() bool {
	inMemory := slices.Contains([]string{"tmpfs", "ramfs", "hugetlbfs"}, m.fileSystem) && !strings.Contains(m.point, "/volumeDevices/")
	ephemeral := slices.ContainsFunc(ephemeralVolumes, func(kind string) bool { return strings.Contains(m.root, "/volumes/"+kind+"/") })
	return !inMemory && !ephemeral
}

// isKubelets also finds the volumes of a kubelet with another --root-dir.
func (m mount) isKubelets() bool {
	return strings.Contains(m.point, "/volumes/kubernetes.io~") || strings.Contains(m.point, "/plugins/kubernetes.io/")
}

// checkMounts refuses while a volume is mounted, or any file system is inside a folder that will be emptied.
func (r *Reset) checkMounts() error {
	mounts, err := readMounts(r.Host)
	if err != nil {
		return unsafe(r.Name, "may have volumes mounted, since its mounts cannot be read: "+err.Error(), "mount /proc")
	}
	// A mount on the kubelet's folder itself is its disk, of which only the content goes.
	emptied := []string{host.KubeletDir + "/", host.ManifestsDir + "/", host.KubernetesDir + "/pki/"}
	var prefixes []string
	for _, folder := range slices.Concat(emptied, r.ownedPaths()) {
		prefix := r.realPath(folder)
		if strings.HasSuffix(folder, "/") {
			prefix += "/"
		}
		prefixes = append(prefixes, prefix)
	}
	var held []string
	for _, m := range mounts {
		inside := slices.ContainsFunc(prefixes, func(prefix string) bool {
			return m.point == prefix || strings.HasPrefix(m.point, strings.TrimSuffix(prefix, "/")+"/")
		})
		if (inside || m.isKubelets()) && m.holdsData() {
			held = append(held, m.point)
		}
	}
	if len(held) == 0 {
		return nil
	}
	return unsafe(r.Name, "still has volumes mounted, whose data a reset could delete: "+term.List(held),
		"wait until the kubelet has unmounted them; or run `systemctl stop kubelet` there, and `umount` each")
}

// realPath follows links, as the kernel has for a mount point. A path that does not exist stays as it is.
func (r *Reset) realPath(name string) string {
	local, err := r.Host.Resolve(name)
	if err == nil && r.Host.Root == "" {
		local, err = filepath.EvalSymlinks(local)
	}
	if err != nil {
		return filepath.Clean(name)
	}
	return strings.TrimPrefix(local, r.Host.Root)
}
