package survey

import (
	"context"
	"errors"
	"sync"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vcenter"
)

// Open logs in to all the cluster's vCenters at once, each with its own trust and account. The caller closes the sessions.
func (s *Source) Open(ctx context.Context, cluster *bootstrap.Cluster) (vcenter.Sessions, error) {
	// Prompts come first, one at a time, and a wrong file stops the run before any login.
	accounts := make([]bootstrap.Account, len(cluster.VCenters))
	authorities := make([][]byte, len(cluster.VCenters))
	for i, server := range cluster.VCenters {
		var err error
		if server.CAFile != "" {
			if authorities[i], err = cluster.Source.Read(server.CAFile); err != nil {
				return nil, err
			}
		}
		if accounts[i], err = s.Accounts.Reader(cluster, server); err != nil {
			return nil, err
		}
	}

	defer s.Progress.Working("Logging in to vCenter")()
	sessions, errs := make(vcenter.Sessions, len(accounts)), make([]error, len(accounts))
	var connecting sync.WaitGroup
	for i, server := range cluster.VCenters {
		connecting.Go(func() { sessions[i], errs[i] = vcenter.Connect(ctx, server, authorities[i], accounts[i]) })
	}
	connecting.Wait()
	if err := errors.Join(errs...); err != nil {
		sessions.Close()
		return nil, err
	}
	return sessions, nil
}

// Read discovers the cluster's topology through open sessions, with the addons' privileges where CSI needs them.
func (s *Source) Read(ctx context.Context, sessions vcenter.Sessions, cluster *bootstrap.Cluster, query vcenter.Query) (_ *bootstrap.Topology, err error) {
	if cluster.CSI != nil && query.Addons == nil {
		if query.Addons, err = s.Accounts.Addons(cluster); err != nil {
			return nil, err
		}
	}
	defer s.Progress.Working("Reading vCenter")()
	return sessions.Discover(ctx, cluster, query)
}

func (s *Source) readVCenters(ctx context.Context, cluster *bootstrap.Cluster) (*bootstrap.Topology, error) {
	sessions, err := s.Open(ctx, cluster)
	if err != nil {
		return nil, err
	}
	defer sessions.Close()
	return s.Read(ctx, sessions, cluster, vcenter.Query{})
}
