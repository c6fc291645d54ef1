package lab

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The variable PROGRAMS names a folder with static builds of the real addons. With it, a lab runs those and no stand-ins.

const upstreamDir = "/lab/upstream"

// upstreamPrograms maps the last element of an image's repository to its program in the folder.
var upstreamPrograms = map[string]string{
	"cloud-provider-vsphere":    "vsphere-cloud-controller-manager",
	"driver":                    "vsphere-csi",
	"syncer":                    "vsphere-syncer",
	"csi-provisioner":           "csi-provisioner",
	"csi-attacher":              "csi-attacher",
	"csi-resizer":               "csi-resizer",
	"csi-snapshotter":           "csi-snapshotter",
	"csi-node-driver-registrar": "csi-node-driver-registrar",
	"livenessprobe":             "livenessprobe",
	"kube-vip":                  "kube-vip",
	"flannel":                   "flanneld",
	"flannel-cni-plugin":        "flannel",
}

const flannelInstaller = "install-conf"

func runsUpstream() bool { return os.Getenv("PROGRAMS") != "" }

// UpstreamPrograms returns the folder that PROGRAMS names. It fails unless all that a lab takes from there is usable.
func UpstreamPrograms(t T) string {
	t.Helper()
	if !runsUpstream() {
		t.Fatalf("set PROGRAMS to a folder with these files: %s", strings.Join(upstreamFiles(), ", "))
	}
	dir := os.Getenv("PROGRAMS")
	if !filepath.IsAbs(dir) {
		dir = Repository(t, dir)
	}
	if problems := checkUpstream(dir); len(problems) > 0 {
		t.Fatalf("PROGRAMS=%s cannot be used; docs/testing.md says what it must hold:\n%s", dir, strings.Join(problems, "\n"))
	}
	return dir
}

func upstreamFiles() []string {
	files := []string{flannelInstaller}
	for _, program := range upstreamPrograms {
		files = append(files, program)
	}
	slices.Sort(files)
	return files
}

// checkUpstream has a line for each file that a container could not use. Some containers do not run as root.
func checkUpstream(dir string) (problems []string) {
	if info, err := os.Stat(dir); err == nil && info.Mode()&0o001 == 0 {
		problems = append(problems, "the folder is closed to other users: chmod a+rx")
	}
	for _, name := range upstreamFiles() {
		info, err := os.Lstat(filepath.Join(dir, name))
		switch {
		case os.IsNotExist(err):
			problems = append(problems, name+" is missing")
		case err != nil:
			problems = append(problems, err.Error())
		case !info.Mode().IsRegular():
			problems = append(problems, name+" is not a regular file, and a container sees only this folder")
		case info.Mode()&0o005 != 0o005:
			problems = append(problems, fmt.Sprintf("%s has the mode %o, so other users cannot run it: chmod a+rx", name, info.Mode()))
		}
	}
	return problems
}

// upstreamImage returns the image of a real addon, if the lab runs those. Every tag is the same program.
func upstreamImage(name string) (image, bool) {
	program, known := upstreamPrograms[name]
	if !known || !runsUpstream() {
		return image{}, false
	}
	result := linkedImage(program, upstreamDir+"/"+program)
	// The base names its commands by their places in Flannel's images.
	switch name {
	case "flannel":
		result.links["/opt/bin/flanneld"] = upstreamDir + "/" + program
		result.links["/opt/bin/install-conf"] = upstreamDir + "/" + flannelInstaller
		for _, tool := range strings.Fields("iptables iptables-save iptables-restore ip6tables ip6tables-save ip6tables-restore") {
			result.links["/usr/sbin/"+tool] = "/lab/os/usr/sbin/xtables-nft-multi"
		}
	case "flannel-cni-plugin":
		result.links["/flannel"] = upstreamDir + "/" + program
		result.links["/bin/cp"] = "/lab/os/usr/bin/busybox"
	}
	return result, true
}
