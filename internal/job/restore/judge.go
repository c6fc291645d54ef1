package restore

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// Answer is a planned node with its status.
type Answer struct {
	bootstrap.Node
	Status *Status
}

// HasStoppedIn reports whether the node's old control plane is gone, so that any which runs there is that attempt's.
func (a Answer) HasStoppedIn(attempt Attempt) bool {
	journal := a.Status.Restore
	return journal != nil && journal.ID == attempt.ID && journal.Stage != Begun && journal.Stage != Stopping
}

// CheckOrigin holds a source against cluster.yaml. source names it.
func CheckOrigin(source string, from *archive.Archive, cluster *bootstrap.Cluster) (findings bootstrap.Findings) {
	if from.Cluster != cluster.Name || !strings.EqualFold(from.Endpoint, cluster.ControlPlane.Endpoint) {
		return bootstrap.Findings{checks.WrongCluster.Finding(source,
			fmt.Sprintf("is from the cluster %.100q at %.300q, and cluster.yaml describes %s at %s",
				from.Cluster, from.Endpoint, cluster.Name, cluster.ControlPlane.Endpoint),
			"take an archive of "+cluster.Name+", or that cluster's cluster.yaml")}
	}
	if from.ExternalEtcd {
		return bootstrap.Findings{externalEtcd(source)}
	}
	if minorOf(from.Kubernetes) != cluster.Minor() {
		findings = append(findings, unsafe(source,
			fmt.Sprintf("has the data of Kubernetes %s, and cluster.yaml says %s; a restore is no upgrade, and no downgrade",
				from.Kubernetes, cluster.KubernetesVersion),
			"set kubernetesVersion to "+from.Kubernetes+", and upgrade after the restore"))
	}
	if missing := lists.Filter(signingKeys, func(name string) bool { return len(from.Keys[name].Content) == 0 }); len(missing) > 0 {
		findings = append(findings, unsafe(source,
			"lacks "+term.List(missing)+", as with an external CA, so the control planes' certificates cannot be made anew",
			"unpack the archive with tar, and restore it with etcdutl and your CA's own tools"))
	}
	return findings
}

func externalEtcd(subject string) bootstrap.Finding {
	return unsafe(subject, "has an external etcd, whose members this tool can neither stop nor rebuild",
		"unpack etcd.db from an archive with tar, and restore it on etcd's own machines with etcdutl")
}

// minorOf is 0 for what is no release.
func minorOf(release string) int {
	parsed, err := version.ParseGeneric(release)
	if err != nil {
		return 0
	}
	return int(parsed.Minor())
}

// CheckSettings refuses an etcd in cluster.yaml that a restore cannot rebuild.
func CheckSettings(settings Settings) bootstrap.Findings {
	switch {
	case settings.Etcd.External != nil:
		return bootstrap.Findings{externalEtcd("cluster.yaml")}
	case slices.ContainsFunc(settings.localEtcd().ExtraArgs, func(arg kubeadm.Arg) bool { return arg.Name == "wal-dir" }):
		return bootstrap.Findings{unsafe("cluster.yaml", "gives etcd a wal-dir, and a restore keeps and rebuilds only its dataDir",
			"remove that flag for the restore")}
	}
	return nil
}

// CheckNetwork refuses other subnets or another domain than those that the data's Nodes, Services and pods were made with.
func CheckNetwork(source string, had archive.Network, settings Settings) (findings bootstrap.Findings) {
	wanted := settings.network()
	for _, setting := range []struct{ name, had, wanted string }{
		{"pod subnet", had.PodSubnet, wanted.PodSubnet},
		{"service subnet", had.ServiceSubnet, wanted.ServiceSubnet},
		{"DNS domain", had.DNSDomain, wanted.DNSDomain},
	} {
		if setting.had != "" && setting.had != setting.wanted {
			findings = append(findings, unsafe(source,
				fmt.Sprintf("has the %s %.200q, and cluster.yaml gives %q; a cluster cannot change that", setting.name, setting.had, setting.wanted),
				"put the earlier value back into cluster.yaml"))
		}
	}
	return findings
}

// CheckNodes refuses a source whose keys the nodes do not trust, and nodes that cannot run its release.
func CheckNodes(source string, from *archive.Archive, cluster *bootstrap.Cluster, answers []Answer) (findings bootstrap.Findings) {
	var strangers []string
	for _, answer := range answers {
		status := answer.Status
		isTrusted := func(authority string) bool { return slices.Contains(status.Authorities, authority) }
		if len(status.Authorities) > 0 && !slices.ContainsFunc(from.Keys.Authorities(), isTrusted) {
			strangers = append(strangers, answer.Name)
		} else if refused, ok := errors.AsType[*bootstrap.Refusal](checkServer(answer, cluster)); ok {
			findings = append(findings, refused.Findings...)
		}
		installed := minorOf(status.Kubelet)
		if installed > cluster.Minor() || answer.IsControlPlane() && installed != 0 && installed != cluster.Minor() {
			findings = append(findings, checks.VersionSkew.Finding(answer.Name,
				fmt.Sprintf("has the kubelet %s, and the restored cluster runs %s", status.Kubelet, cluster.KubernetesVersion),
				"install that release of kubeadm and the kubelet there, or give the VM a bare disk"))
		}
	}
	if len(strangers) == 0 {
		return findings
	}
	return append(findings, checks.WrongCluster.Finding(source,
		"has another certificate authority than "+term.List(strangers)+", so it is from another cluster of the same name",
		"take an archive of this cluster; to replace this cluster by the archive's, give those VMs bare disks first"))
}

// checkServer passes over a worker, which may reach the endpoint through a proxy of its own.
func checkServer(answer Answer, cluster *bootstrap.Cluster) error {
	ownServer := func(ip netip.Addr) bool { return strings.Contains(answer.Status.Server, ip.String()) }
	if !answer.IsControlPlane() || slices.ContainsFunc(answer.IPs, ownServer) {
		return nil
	}
	return identity.CheckJoined(answer.Status.Server, cluster)
}

// NamesEncryption reports whether a control plane's folder of the bundle gives the API server an encryption configuration.
func NamesEncryption(files map[string][]byte) bool { return mentions(files, wellknown.EncryptionFlag) }

func mentions(files map[string][]byte, text string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(files)), func(content []byte) bool { return bytes.Contains(content, []byte(text)) })
}

// CheckEncryption refuses files with which the API server would not have the source's keys. Only a configuration of the user's can do that.
func CheckEncryption(source string, from *archive.Archive, files map[string][]byte) bootstrap.Findings {
	config := from.EncryptionConfig
	rendered, isRendered := files[strings.TrimPrefix(config, host.NodeDir+"/")]
	var message string
	switch {
	case config == "" && NamesEncryption(files):
		message = "has Secrets that are not encrypted, and cluster.yaml gives the API server --" + wellknown.EncryptionFlag
	case config != "" && config != encryptionConfigOf(files):
		message = "has Secrets that are encrypted with " + config + ", which cluster.yaml does not give to the API server"
	case isRendered && !bytes.Equal(rendered, from.Keys[config].Content):
		message = "has Secrets that are encrypted with another " + config + " than that of controlPlane.files"
	default:
		return nil
	}
	return bootstrap.Findings{unsafe(source, message,
		"restore with the settings of that time; the archive holds its cluster.yaml and its keys")}
}

// Resumed finds the journal of an unfinished restore from that source, on the control plane that it began with.
// One that has stopped nothing yet does not count: the cluster may have changed since, so all is checked anew.
func Resumed(source Source, controlPlanes []Answer) *Journal {
	for _, answer := range controlPlanes {
		if journal := answer.Status.Restore; journal != nil && journal.Source == source && journal.First == answer.Name {
			isStopping := func(a Answer) bool {
				own := a.Status.Restore
				return own != nil && own.ID == journal.ID && own.Stage != Begun
			}
			if slices.ContainsFunc(controlPlanes, isStopping) {
				return journal
			}
		}
	}
	return nil
}

// ChooseFirst prefers the control plane that the endpoint leads to, since init must reach it there.
func ChooseFirst(controlPlanes []Answer) Answer {
	return controlPlanes[max(0, slices.IndexFunc(controlPlanes, Answer.holdsEndpoint))]
}

func (a Answer) holdsEndpoint() bool {
	return slices.ContainsFunc(a.IPs, func(ip netip.Addr) bool { return slices.Contains(a.Status.Endpoint, ip) })
}

// CheckFirst refuses a new restore that could not start on that control plane, or not go on to the others.
func CheckFirst(first Answer, origin archive.Origin, controlPlanes []Answer) (findings bootstrap.Findings) {
	for _, answer := range controlPlanes {
		if answer.Status.NoRoom != "" {
			findings = append(findings, unsafe(answer.Name, "has no room for the restore: "+answer.Status.NoRoom, "free some space there"))
		}
	}
	isEndpoint := func(peer netip.AddrPort) bool { return slices.Contains(first.Status.Endpoint, peer.Addr()) }
	for _, member := range origin.Members {
		if slices.ContainsFunc(peersOf(member), isEndpoint) && !first.holdsEndpoint() {
			findings = append(findings, unsafe("controlPlane.endpoint",
				"leads to the address that "+member.Name+" had, and the cluster starts again on "+first.Name, "point it at "+first.Name+" first"))
		}
	}
	for _, answer := range controlPlanes {
		if answer.Status.Quorum {
			return append(findings, unsafe(answer.Name, "has an etcd with a quorum, so nothing needs to be rebuilt from one member",
				"take a dead control plane out with `kubeadm-vsphere remove`; `kubeadm-vsphere status` says what else is wrong"))
		}
	}
	return findings
}
