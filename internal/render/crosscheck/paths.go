package crosscheck

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

// A flag is known by its name, since many other values begin with a slash: URL paths, and prefixes in etcd or of user names.
var (
	// fileFlag always takes a path, and pathFlag does if its value is an absolute one.
	fileFlag = regexp.MustCompile(`(-|ca|cert|key)file$|kubeconfig$|^config$|^audit-log-path$`)
	pathFlag = regexp.MustCompile(`-(config|key|certificate|authority|filepath(-\w+)?)$|^(data-dir|wal-dir|log-dir|log-outputs)$`)

	writtenFlags = []string{"audit-log-path", "log-file", "log-dir", "log-outputs", "data-dir", "wal-dir"}
)

// namedPath is a file or a folder that a flag names.
type namedPath struct{ flag, path string }

// pathsNotMounted reports the paths in flags that a component will not find, or cannot write to for good.
func pathsNotMounted(config kubeadm.ClusterConfiguration, files poolFiles, flags map[string]givenFlags) bootstrap.Findings {
	var findings bootstrap.Findings
	for _, program := range slices.Sorted(maps.Keys(flags)) {
		mounts := mountsOf(program, config, files)
		fixVolume := "a volume in " + flags[program].field + ".extraVolumes of the ClusterConfiguration"
		if program == etcd {
			fixVolume = "a volume in a patch for the Pod etcd"
		}
		for _, named := range lists.Union(nil, lists.FlatMap(flags[program].all(), pathsIn)...) {
			if fault, fix := named.judge(mounts, files, fixVolume); fault != "" {
				message := fmt.Sprintf("--%s names %s, %s", named.flag, named.path, fault)
				findings = append(findings, checks.PathNotMounted.Finding(program, message, fix))
			}
		}
	}
	return findings
}

func pathsIn(flag release.Flag) []namedPath {
	name, values := strings.ReplaceAll(flag.Name, "_", "-"), []string{flag.Value}
	if name == "tls-sni-cert-key" || name == "log-outputs" {
		list, _, _ := strings.Cut(flag.Value, ":") // host names may follow
		values = strings.Split(list, ",")
	}
	var paths []namedPath
	for _, value := range values {
		file := path.Clean(value)
		switch {
		case value == "", value == "-", strings.Contains(value, "$("), within(file, "/dev"), within(file, "/proc"):
		case fileFlag.MatchString(name), pathFlag.MatchString(name) && path.IsAbs(file):
			paths = append(paths, namedPath{name, file})
		}
	}
	return paths
}

// judge says what is wrong with the path, if anything.
func (n namedPath) judge(mounts []corev1.VolumeMount, files poolFiles, fixVolume string) (fault, fix string) {
	mount, mounted := mountAt(mounts, n.path)
	if slices.Contains(writtenFlags, n.flag) {
		switch {
		case !mounted:
			return "which no volume of its pod holds, so what it writes there is lost with the container", "mount its folder with " + fixVolume
		case mount.ReadOnly:
			return "which it cannot write, since " + mount.MountPath + " is mounted read-only",
				"use a folder that is mounted without readOnly, with " + fixVolume
		}
		return "", ""
	}
	name, inFiles := strings.CutPrefix(n.path, wellknown.FilesDir+"/")
	_, listed := files[path.Join(templates.FilesDir, name)]
	hasFiles := len(files.withPrefix(templates.FilesDir+"/")) > 0
	switch {
	case inFiles && !listed && (hasFiles || !mounted):
		return "but controlPlane.files has no file of that name, so it will not start", "add the file to controlPlane.files, or correct the name"
	case !mounted:
		return "which no volume of its pod provides, so it will not start", fmt.Sprintf(
			"list the file in controlPlane.files and write %s; or put it on the control planes yourself, and mount it with %s",
			path.Join(wellknown.FilesDir, path.Base(n.path)), fixVolume)
	}
	return "", ""
}
