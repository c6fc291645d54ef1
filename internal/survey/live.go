package survey

import (
	"context"
	"errors"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func (s *Source) readVCenters(context.Context, *bootstrap.Cluster) (*bootstrap.Topology, error) {
	return nil, errors.New("this build cannot read vCenter; pass --topology")
}
