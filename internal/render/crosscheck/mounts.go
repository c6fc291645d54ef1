package crosscheck

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
)

// trustStores are mounted in the API server and the controller manager, where the host has them.
var trustStores = []string{
	"/etc/ssl/certs", "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/ca-certificates",
	"/usr/share/ca-certificates", "/usr/local/share/ca-certificates",
}

// mountsOf lists what a program's container has mounted. Of two at one path, the later counts.
func mountsOf(program string, config kubeadm.ClusterConfiguration, files poolFiles) []corev1.VolumeMount {
	mounts, extra := kubeadmMounts(program, config)
	for _, volume := range extra {
		mounts = append(mounts, corev1.VolumeMount{MountPath: volume.MountPath, ReadOnly: volume.ReadOnly})
	}
	for _, name := range files.patchesOf(program) {
		mounts = append(mounts, patchedMounts(program, name, files[name])...)
	}
	return mounts
}

// kubeadmMounts returns what kubeadm mounts of its own accord, and the program's extraVolumes.
func kubeadmMounts(program string, config kubeadm.ClusterConfiguration) (own []corev1.VolumeMount, extra []kubeadm.HostPathMount) {
	certificates := cmp.Or(config.CertificatesDir, kubeadm.DefaultCertificatesDir)
	var readOnly []string
	switch program {
	case release.APIServer:
		readOnly, extra = slices.Concat(trustStores, []string{certificates}), config.APIServer.ExtraVolumes
		if external := config.Etcd.External; external != nil {
			readOnly = append(readOnly, path.Dir(external.CAFile), path.Dir(external.CertFile), path.Dir(external.KeyFile))
		}
	case release.ControllerManager:
		readOnly = slices.Concat(trustStores, []string{certificates, "/etc/kubernetes/controller-manager.conf"})
		extra = config.ControllerManager.ExtraVolumes
	case release.Scheduler:
		readOnly, extra = []string{"/etc/kubernetes/scheduler.conf"}, config.Scheduler.ExtraVolumes
	case etcd:
		data := cmp.Or(cmp.Or(config.Etcd.Local, &kubeadm.LocalEtcd{}).DataDir, kubeadm.DefaultEtcdDataDir)
		own = []corev1.VolumeMount{{MountPath: data}, {MountPath: path.Join(certificates, "etcd")}}
	}
	for _, place := range readOnly {
		own = append(own, corev1.VolumeMount{MountPath: place, ReadOnly: true})
	}
	return own, extra
}

var mountPath = regexp.MustCompile(`^/spec/containers/0/volumeMounts/[^/]+$`)

// patchedMounts lists the mounts that a patch file gives a program. Like patchedWords, it does not apply the patch.
func patchedMounts(program, name, text string) []corev1.VolumeMount {
	if !isJSONPatch(name) {
		pod, _ := decode[corev1.Pod](text) // rendering has validated it
		return containerMounts(program, pod.Spec.Containers)
	}
	var mounts []corev1.VolumeMount
	for _, operation := range additions(text) {
		// A value of another shape gives no mounts.
		switch value := string(operation.Value); {
		case mountPath.MatchString(operation.Path):
			mount, _ := decode[corev1.VolumeMount](value)
			mounts = append(mounts, mount)
		case operation.Path == "/spec/containers/0/volumeMounts":
			list, _ := decode[[]corev1.VolumeMount](value)
			mounts = append(mounts, list...)
		case operation.Path == "/spec/containers/0":
			container, _ := decode[corev1.Container](value)
			mounts = append(mounts, container.VolumeMounts...)
		case operation.Path == "/spec/containers":
			containers, _ := decode[[]corev1.Container](value)
			mounts = append(mounts, containerMounts(program, containers)...)
		}
	}
	return mounts
}

func containerMounts(program string, containers []corev1.Container) []corev1.VolumeMount {
	for _, container := range containers {
		if container.Name == program {
			return container.VolumeMounts
		}
	}
	return nil
}

// mountAt returns the innermost mount that holds a file, with its path cleaned.
func mountAt(mounts []corev1.VolumeMount, file string) (found corev1.VolumeMount, ok bool) {
	for _, mount := range mounts {
		mount.MountPath = path.Clean(mount.MountPath)
		if within(file, mount.MountPath) && len(mount.MountPath) >= len(found.MountPath) {
			found, ok = mount, true
		}
	}
	return found, ok
}

// within reports whether a clean path is a folder or lies below it.
func within(file, folder string) bool {
	return strings.HasPrefix(file+"/", strings.TrimSuffix(folder, "/")+"/")
}
