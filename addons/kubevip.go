package addons

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/kustomize"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

func buildKubeVIP(cluster *bootstrap.Cluster, patches []kustomize.Patch) (*output, error) {
	endpoint := cluster.ControlPlane
	env := []corev1.EnvVar{
		{Name: "address", Value: endpoint.Host()},
		{Name: "vip_subnet", Value: strconv.Itoa(endpoint.Address().BitLen())},
		{Name: "port", Value: strconv.Itoa(endpoint.Port())},
	}
	// kube-vip looks for the API server under this name, and cannot use the address that it has yet to bring up.
	local := corev1.HostAlias{IP: "127.0.0.1", Hostnames: []string{"kubernetes"}}
	if cluster.Network.Families()[0] == bootstrap.IPv6 {
		local.IP = "::1"
	}

	f := baseFolder("kube-vip")
	f.setTags(map[string]string{kubeVIPImage: kubeVIPRelease})
	settings := append(appendTo("/spec/containers/0/env", env...), set("/spec/hostAliases", []corev1.HostAlias{local}))
	f.addPatch("settings.yaml", "Pod", "kube-vip", settings)
	root := newFolder()
	root.addFolder("kube-vip", f)
	built, err := root.build(cluster, patches)
	if err != nil {
		return nil, err
	}
	if err := checkKubeVIP(built, endpoint.Host()); err != nil {
		return nil, diag.Problems{kustomize.ProblemAt(cluster, "patches", "a patch breaks kube-vip: "+err.Error(),
			"take that out of the patch or narrow its target")}
	}
	return built, nil
}

func checkKubeVIP(built *output, address string) error {
	if _, err := KubeVIPOnNode(built.yaml, "any", false); err != nil {
		return err
	}
	pod := typedPodSpec(built.objects[0])
	holdsEndpoint := func(c corev1.Container) bool {
		return slices.Contains(c.Env, corev1.EnvVar{Name: "address", Value: address})
	}
	if !pod.HostNetwork || !slices.ContainsFunc(pod.Containers, holdsEndpoint) {
		return errors.New("it must hold controlPlane.endpoint on the host's network")
	}
	return nil
}

// KubeVIPOnNode completes the kube-vip pod for one node. iface is the interface
// of the node's IP; one that the pod already names is kept.
//
// duringInit is for `kubeadm init` alone: admin.conf gets its rights through the
// address that kube-vip has yet to bring up, so it starts on super-admin.conf.
func KubeVIPOnNode(pod []byte, iface string, duringInit bool) ([]byte, error) {
	objects, err := manifest.Parse("kube-vip.yaml", pod)
	if err != nil {
		return nil, err
	}
	if len(objects) != 1 || objects[0].GetKind() != "Pod" {
		return nil, errors.New("its manifest must hold one Pod")
	}
	spec := objects[0].PodSpec()
	program, volume := findNamed(spec, "containers", "kube-vip"), findNamed(spec, "volumes", "kubeconfig")
	if program == nil || volume == nil {
		return nil, errors.New("its Pod must have the container kube-vip and the volume kubeconfig")
	}
	if findNamed(program, "env", "vip_interface") == nil {
		env, _ := program["env"].([]any)
		program["env"] = append(env, map[string]any{"name": "vip_interface", "value": iface})
	}
	kubeconfig := wellknown.AdminKubeconfig
	if duringInit {
		kubeconfig = wellknown.SuperAdminKubeconfig
	}
	if err := unstructured.SetNestedField(volume, kubeconfig, "hostPath", "path"); err != nil {
		return nil, fmt.Errorf("its volume kubeconfig: %w", err)
	}
	return manifest.Encode(objects...)
}

// findNamed returns the element of that name in one of parent's lists, or nil.
func findNamed(parent map[string]any, list, name string) map[string]any {
	elements, _ := parent[list].([]any)
	for _, element := range elements {
		if fields, _ := element.(map[string]any); fields["name"] == name {
			return fields
		}
	}
	return nil
}
