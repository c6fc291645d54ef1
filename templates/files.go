package templates

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
)

const (
	filesVolume = "kubeadm-vsphere-files"
	// filesPatchSuffix sorts after the numbers of the user's patches, which may replace the annotations or count the volumes.
	filesPatchSuffix = "_files+strategic.yaml"
)

// readFiles returns controlPlane.files by name.
func (b *builder) readFiles() map[string][]byte {
	files, err := b.cluster.ControlPlaneFiles()
	if err != nil {
		b.report(diag.AsProblems(err)...)
	}
	return files
}

// mountFiles mounts the folder in the components that have extraVolumes. It comes after the patches, so that none drops it.
func (b *builder) mountFiles(shared *draft, files map[string][]byte) {
	if len(files) == 0 {
		return
	}
	if _, problems := shared.validateStep(len(shared.steps) - 1); len(problems) > 0 {
		return // merging would replace a list of the wrong type, and so hide the mistake
	}
	config := decodeCurrent[kubeadm.ClusterConfiguration](shared)
	volumes := slices.Concat(config.APIServer.ExtraVolumes, config.ControllerManager.ExtraVolumes, config.Scheduler.ExtraVolumes)
	for _, volume := range volumes {
		if volume.Name == filesVolume || strings.HasPrefix(path.Clean(volume.MountPath)+"/", wellknown.FilesDir+"/") {
			b.report(kustomize.ProblemAt(b.cluster, "controlPlane.files",
				fmt.Sprintf("are mounted as %s at %s, and the extraVolume %q is in the way", filesVolume, wellknown.FilesDir, volume.Name),
				"remove that volume, or give it another name and mountPath"))
		}
	}
	mount := object{"extraVolumes": []kubeadm.HostPathMount{{
		Name: filesVolume, HostPath: wellknown.FilesDir, MountPath: wellknown.FilesDir,
		ReadOnly: true, PathType: corev1.HostPathDirectoryOrCreate,
	}}}
	b.set(shared, object{"apiServer": mount, "controllerManager": mount, "scheduler": mount})
}

// withFiles returns the user's patch files, controlPlane.files, and a patch file for each pod that names their folder.
func (b *builder) withFiles(patches map[string]string, shared *draft, files map[string][]byte) map[string]string {
	all := maps.Clone(patches)
	if len(files) == 0 {
		return all
	}
	for name, content := range files {
		all[path.Join(FilesDir, name)] = string(content)
	}
	digest := filesDigest(files)
	for pod, settings := range podSettings(decodeCurrent[kubeadm.ClusterConfiguration](shared)) {
		if namesFilesDir(pod, settings, patches) {
			all[path.Join(PatchesDir, pod+filesPatchSuffix)] = filesPatch(pod, digest)
		}
	}
	return all
}

// podSettings returns the flags and variables of each static pod that kubeadm makes.
func podSettings(config kubeadm.ClusterConfiguration) map[string]kubeadm.ControlPlaneComponent {
	pods := map[string]kubeadm.ControlPlaneComponent{
		"kube-apiserver":          config.APIServer.ControlPlaneComponent,
		"kube-controller-manager": config.ControllerManager,
		"kube-scheduler":          config.Scheduler,
	}
	if local := config.Etcd.Local; local != nil {
		pods["etcd"] = kubeadm.ControlPlaneComponent{ExtraArgs: local.ExtraArgs, ExtraEnvs: local.ExtraEnvs}
	} else if config.Etcd.External == nil {
		pods["etcd"] = kubeadm.ControlPlaneComponent{}
	}
	return pods
}

func namesFilesDir(pod string, settings kubeadm.ControlPlaneComponent, patches map[string]string) bool {
	var texts []string
	for _, arg := range settings.ExtraArgs {
		texts = append(texts, arg.Name, arg.Value)
	}
	for _, variable := range settings.ExtraEnvs {
		texts = append(texts, variable.Value)
	}
	for _, volume := range settings.ExtraVolumes {
		if volume.Name != filesVolume {
			texts = append(texts, volume.HostPath)
		}
	}
	for name, text := range patches {
		if strings.HasPrefix(name, path.Join(PatchesDir, pod)) {
			texts = append(texts, text)
		}
	}
	return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, wellknown.FilesDir) })
}

// filesDigest is what `sha256sum * | sha256sum` gives in the folder, in the C locale. It covers all
// files, since one may name another.
func filesDigest(files map[string][]byte) string {
	var list []byte
	for _, name := range slices.Sorted(maps.Keys(files)) {
		list = fmt.Appendf(list, "%x  %s\n", sha256.Sum256(files[name]), name)
	}
	digest := sha256.Sum256(list)
	return hex.EncodeToString(digest[:])
}

// filesPatch makes a changed file a changed pod. It also mounts the folder in etcd, which has no extraVolumes.
func filesPatch(pod, digest string) string {
	patch := object{"metadata": object{"annotations": object{wellknown.FilesAnnotation: digest}}}
	if pod == "etcd" {
		folder := &corev1.HostPathVolumeSource{Path: wellknown.FilesDir, Type: new(corev1.HostPathDirectoryOrCreate)}
		mount := corev1.VolumeMount{Name: filesVolume, MountPath: wellknown.FilesDir, ReadOnly: true}
		patch["spec"] = object{
			"containers": []object{{"name": pod, "volumeMounts": []corev1.VolumeMount{mount}}},
			"volumes":    []corev1.Volume{{Name: filesVolume, VolumeSource: corev1.VolumeSource{HostPath: folder}}},
		}
	}
	text, _ := toyaml.Marshal(patch) // plain values always encode
	return string(text)
}
