package crosscheck

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/templates"
)

const usualKubeletDir = "/var/lib/kubelet"

// csiKubeletDirs reports each pool whose kubelet lives in another folder than the CSI node plugin that runs on it expects.
func csiKubeletDirs(cluster *bootstrap.Cluster, set *templates.Set, objects []*manifest.Object) (bootstrap.Findings, error) {
	if cluster.CSI == nil {
		return nil, nil
	}
	plugins := nodePlugins(objects)
	var findings bootstrap.Findings
	for _, pool := range cluster.Pools {
		dirs, err := kubeletDirs(set.Pools[pool.Name])
		if err != nil {
			return nil, err
		}
		running := lists.Filter(plugins, func(pod corev1.PodSpec) bool { return runsOn(pod, pool) })
		for _, dir := range dirs {
			if len(running) == 0 || slices.ContainsFunc(running, func(pod corev1.PodSpec) bool { return serves(pod, dir) }) {
				continue
			}
			check := checks.CSIKubeletDir
			if pool.Role == bootstrap.RoleControlPlane && dir == usualKubeletDir {
				check = check.As(bootstrap.SeverityWarning) // the plugin was patched for the workers, which are what mounts volumes
			}
			findings = append(findings, check.Finding("pool "+pool.Name,
				fmt.Sprintf("its kubelet's folder is %s, and the CSI node plugin is made for another, so no volume would mount there", dir),
				fmt.Sprintf("leave out --root-dir, and mount the disk at %s; or give every pool one folder, and patch it into "+
					"the hostPath volumes, the mountPath and --kubelet-registration-path of DaemonSet vsphere-csi-node", usualKubeletDir)))
		}
	}
	return findings, nil
}

// kubeletDirs lists the folders of a pool's kubelets. The first control plane's may differ from the others'.
func kubeletDirs(pool templates.Pool) ([]string, error) {
	var dirs []string
	for _, name := range []string{templates.InitFile, templates.JoinFile} {
		if pool.Files[name] == "" {
			continue
		}
		config, err := decode[struct {
			NodeRegistration kubeadm.NodeRegistrationOptions
		}](pool.Files[name])
		if err != nil {
			return nil, err
		}
		dir := lastValue(flagsOf(config.NodeRegistration.KubeletExtraArgs), "root-dir")
		dirs = lists.Union(dirs, path.Clean(cmp.Or(dir, usualKubeletDir)))
	}
	return dirs, nil
}

// nodePlugins lists the pods of the driver's DaemonSets: ours, and any copy under manifests.
func nodePlugins(objects []*manifest.Object) []corev1.PodSpec {
	var pods []corev1.PodSpec
	for _, object := range objects {
		var daemons appsv1.DaemonSet
		if object.GetKind() != "DaemonSet" || object.GetNamespace() != addons.CSINamespace || object.Into(&daemons) != nil {
			continue
		}
		if pod := daemons.Spec.Template.Spec; registrationPath(pod) != "" {
			pods = append(pods, pod)
		}
	}
	return pods
}

// registrationPath is the socket to which the plugin sends the kubelet.
func registrationPath(pod corev1.PodSpec) (socket string) {
	for i := range pod.Containers {
		socket = cmp.Or(socket, manifest.Flag(&pod.Containers[i], "kubelet-registration-path"))
	}
	return socket
}

// runsOn goes by the labels that cluster.yaml gives a pool's Nodes.
func runsOn(pod corev1.PodSpec, pool bootstrap.Pool) bool {
	node := &corev1.Node{}
	node.Labels = map[string]string{corev1.LabelOSStable: "linux", templates.PoolLabel: pool.Name}
	maps.Copy(node.Labels, pool.Labels)
	if pool.Role == bootstrap.RoleControlPlane {
		node.Labels[wellknown.ControlPlaneRole] = ""
	}
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: pod}).Match(node) // a selector that is invalid matches nothing
	return matches
}

// serves reports whether the plugin registers where that kubelet looks, and sees its folder under the same path.
func serves(pod corev1.PodSpec, dir string) bool {
	hostPaths := map[string]string{}
	for _, volume := range pod.Volumes {
		if volume.HostPath != nil {
			hostPaths[volume.Name] = path.Clean(volume.HostPath.Path)
		}
	}
	registers, sees := false, false
	for _, mount := range lists.FlatMap(pod.Containers, func(c corev1.Container) []corev1.VolumeMount { return c.VolumeMounts }) {
		registers = registers || hostPaths[mount.Name] == path.Join(dir, "plugins_registry")
		sees = sees || hostPaths[mount.Name] == dir && path.Clean(mount.MountPath) == dir
	}
	return registers && sees
}
