package addons

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

const (
	podSpec     = "/spec/template/spec"
	caConfigMap = "vsphere-ca"
	caFolder    = "/etc/vsphere-ca"
)

func container(index int, field string) string {
	return fmt.Sprintf("%s/containers/%d/%s", podSpec, index, field)
}

// client is a workload on the control planes that talks to vCenter.
type client struct {
	namespace string
	// containers holds the indexes of the containers that do.
	containers []int
	// config is the configuration that it reads from a ConfigMap, if any.
	config string
}

// vcenterAccessPatch adds the CA files to a client's folder, and returns the patch that
// gives the client those, the host aliases, the proxy and a place to run.
func vcenterAccessPatch(f *folder, plan *bootstrap.Plan, c client) ([]operation, error) {
	cluster := plan.Cluster
	authorities, err := caFiles(cluster)
	if err != nil {
		return nil, err
	}
	patch := appendTo(podSpec+"/tolerations", controlPlaneTolerations(cluster)...)
	if aliases := hostAliases(cluster); len(aliases) > 0 {
		patch = append(patch, set(podSpec+"/hostAliases", aliases))
	}
	if len(authorities) > 0 {
		addTyped(f, "ca.yaml", configMap(c.namespace, caConfigMap, authorities))
		source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: caConfigMap}}
		patch = append(patch, set(podSpec+"/volumes/-", corev1.Volume{Name: caConfigMap, VolumeSource: corev1.VolumeSource{ConfigMap: source}}))
	}
	for _, index := range c.containers {
		patch = append(patch, appendTo(container(index, "env"), proxyEnv(plan)...)...)
		if len(authorities) > 0 {
			mount := corev1.VolumeMount{Name: caConfigMap, MountPath: caFolder, ReadOnly: true}
			patch = append(patch, set(container(index, "volumeMounts/-"), mount))
		}
	}
	return append(patch, restartOnChange(fmt.Append(nil, c.config, authorities))), nil
}

// restartOnChange gives a workload a new pod template for each new configuration, so that its pods restart and read it.
func restartOnChange(config []byte) operation {
	annotations := map[string]string{"kubeadm-vsphere.dev/config-sha256": fmt.Sprintf("%x", sha256.Sum256(config))}
	return set("/spec/template/metadata/annotations", annotations)
}

// controlPlaneTolerations covers the taints that the pools put on control planes.
func controlPlaneTolerations(cluster *bootstrap.Cluster) []corev1.Toleration {
	var tolerations []corev1.Toleration
	for _, pool := range cluster.Pools {
		for _, taint := range pool.Taints {
			toleration := corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists, Effect: taint.Effect}
			if pool.Role == bootstrap.RoleControlPlane && !slices.Contains(tolerations, toleration) {
				tolerations = append(tolerations, toleration)
			}
		}
	}
	return tolerations
}

func hostAliases(cluster *bootstrap.Cluster) []corev1.HostAlias {
	var aliases []corev1.HostAlias
	for _, vcenter := range cluster.VCenters {
		if _, err := netip.ParseAddr(vcenter.Server); err == nil || !vcenter.Address.IsValid() {
			continue
		}
		// The list is keyed by address, so names that share one share an entry.
		i := slices.IndexFunc(aliases, func(alias corev1.HostAlias) bool { return alias.IP == vcenter.Address.String() })
		if i < 0 {
			i, aliases = len(aliases), append(aliases, corev1.HostAlias{IP: vcenter.Address.String()})
		}
		aliases[i].Hostnames = lists.SortedSet(append(aliases[i].Hostnames, strings.ToLower(vcenter.Server)))
	}
	return aliases
}

// caPath is where the addons find a vCenter's CA file. It is empty if there is none.
func caPath(index int, vcenter bootstrap.VCenter) string {
	if vcenter.CAFile == "" {
		return ""
	}
	return fmt.Sprintf("%s/vcenter-%d.pem", caFolder, index)
}

// caFiles returns the CA files, which loading has reduced to their certificates.
func caFiles(cluster *bootstrap.Cluster) (map[string]string, error) {
	files := map[string]string{}
	for i, vcenter := range cluster.VCenters {
		if vcenter.CAFile == "" {
			continue
		}
		content, err := cluster.Source.Read(vcenter.CAFile)
		if err != nil {
			return nil, err
		}
		files[path.Base(caPath(i, vcenter))] = string(content)
	}
	return files, nil
}

// datacentersOf names the datacenters to search, from cluster.yaml alone.
func datacentersOf(vcenter bootstrap.VCenter) []string {
	paths := lists.Map(vcenter.Folders, func(folder string) string { return datacenterOf(folder, vcenter.Datacenters) })
	named := slices.DeleteFunc(slices.Clone(vcenter.Datacenters), func(name string) bool {
		return slices.ContainsFunc(paths, func(p string) bool { return strings.HasSuffix(p, path.Join("/", name)) })
	})
	return lists.SortedSet(append(paths, named...))
}

// datacenterOf returns what precedes a path's VM folder. Where more than one
// of its parts is called vm, a datacenter that cluster.yaml names decides.
func datacenterOf(folder string, named []string) string {
	parts := strings.Split(strings.Trim(folder, "/"), "/")
	var first string
	for i := 1; i < len(parts); i++ {
		if parts[i] != "vm" {
			continue
		}
		candidate := "/" + path.Join(parts[:i]...)
		if slices.Contains(named, candidate) || slices.Contains(named, parts[i-1]) {
			return candidate
		}
		first = cmp.Or(first, candidate)
	}
	return cmp.Or(first, "/"+path.Join(parts...))
}

func proxyEnv(plan *bootstrap.Plan) []corev1.EnvVar {
	proxy := plan.Cluster.HTTPProxy
	if proxy == nil {
		return nil
	}
	return []corev1.EnvVar{
		{Name: "HTTP_PROXY", Value: proxy.URL},
		{Name: "HTTPS_PROXY", Value: proxy.URL},
		{Name: "NO_PROXY", Value: strings.Join(noProxy(plan), ",")},
	}
}

// NoProxy lists the hosts, domains and subnets that a cluster's nodes reach without its httpProxy.
func NoProxy(cluster *bootstrap.Cluster) []string { return noProxy(&bootstrap.Plan{Cluster: cluster}) }

// noProxy lists what must be reached without the proxy: the cluster's own names and
// addresses, each vCenter that only a host alias names, and httpProxy.noProxy.
// It names no worker, so that adding one restarts nothing.
func noProxy(plan *bootstrap.Plan) []string {
	cluster, network := plan.Cluster, plan.Cluster.Network
	var settings struct {
		Networking struct {
			DNSDomain string `json:"dnsDomain"`
		} `json:"networking"`
	}
	_ = json.Unmarshal(cluster.ClusterConfiguration, &settings) // checked on loading, or empty

	domain := cmp.Or(settings.Networking.DNSDomain, "cluster.local")
	direct := []string{"localhost", "127.0.0.1", "::1", ".svc", "." + domain, cluster.ControlPlane.Host()}
	for _, subnet := range slices.Concat(network.Services(), network.PodSubnets, network.NodeSubnets) {
		direct = append(direct, subnet.String())
	}
	for _, node := range plan.ControlPlanes() {
		for _, ip := range node.IPs {
			if !slices.ContainsFunc(network.NodeSubnets, func(subnet netip.Prefix) bool { return subnet.Contains(ip) }) {
				direct = append(direct, ip.String())
			}
		}
	}
	for _, alias := range hostAliases(cluster) {
		direct = append(direct, alias.Hostnames...)
	}
	if cluster.HTTPProxy != nil {
		direct = append(direct, cluster.HTTPProxy.NoProxy...)
	}
	return lists.Union(nil, direct...)
}
