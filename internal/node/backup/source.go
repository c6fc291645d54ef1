package backup

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// Source is a control plane whose state is to be kept.
type Source struct {
	host      *host.Host
	APIServer *controlplane.Manifest
	// Etcd is nil if that is external.
	Etcd *controlplane.Manifest
	// controllers is nil if its manifest is gone.
	controllers *controlplane.Manifest
}

// OpenSource reads the static pods of the control plane that it runs on.
func OpenSource(h *host.Host) (*Source, error) {
	manifests, err := controlplane.ReadManifests(h)
	if err != nil {
		return nil, err
	}
	s := &Source{host: h, controllers: controlplane.Find(manifests, controlplane.ControllerManager)}
	s.APIServer, s.Etcd = controlplane.Find(manifests, controlplane.APIServer), controlplane.Find(manifests, controlplane.Etcd)
	if s.APIServer == nil {
		return nil, diag.WithFix(errors.New("there is no "+host.APIServerManifest), "choose a control plane that has its files")
	}
	return s, nil
}

// DataDir is that of its etcd.
func (s *Source) DataDir() string { return DataDir(s.Etcd) }

// Describe returns what the node knows of an archive of it: its keys, its release and etcd's members.
func (s *Source) Describe(ctx context.Context) (_ *archive.Archive, err error) {
	a := &archive.Archive{Origin: archive.Origin{Node: NodeName(s.host), ExternalEtcd: s.Etcd == nil, Network: s.network()}}
	if release := s.APIServer.Version(); release != nil {
		a.Kubernetes = "v" + release.String()
	}
	if config := s.APIServer.Args().Value(wellknown.EncryptionFlag); config != "" {
		a.EncryptionConfig = s.APIServer.HostPath(config)
	}
	if a.Keys, err = ReadKeys(s.host, a.EncryptionConfig); err != nil {
		return nil, err
	}
	if s.Etcd != nil {
		a.Members, err = Members(ctx, s.host, s.Etcd)
	}
	return a, err
}

// The flags of the controller manager and of the API server that hold the cluster's subnets.
const PodSubnetFlag, ServiceSubnetFlag = "cluster-cidr", "service-cluster-ip-range"

func (s *Source) network() archive.Network {
	args := s.APIServer.Args()
	network := archive.Network{ServiceSubnet: args.Value(ServiceSubnetFlag)}
	if s.controllers != nil {
		network.PodSubnet = cmp.Or(s.controllers.Args().Value(PodSubnetFlag), archive.NoSubnet)
	}
	// Only kubeadm's own issuer tells the domain.
	if domain, found := strings.CutPrefix(args.Value("service-account-issuer"), "https://kubernetes.default.svc."); found {
		network.DNSDomain = domain
	} else if config, err := kubelet.Load(s.host); err == nil {
		network.DNSDomain = config.Get("clusterDomain").Text()
	}
	return network
}

// NodeName is the name under which the machine has joined.
func NodeName(h *host.Host) string {
	own, _ := h.ReadKubeconfig(host.KubeletKubeconfig) // the name comes with an error too
	return cmp.Or(own.NodeName, h.Hostname())
}
