package vcenter

import (
	"context"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// Access is all that a login to one vCenter takes.
type Access struct {
	Server bootstrap.VCenter
	// Authorities holds the certificates to trust, in PEM.
	Authorities string
	// Proxy is the URL of a proxy to use in place of the environment's.
	Proxy   string
	Account bootstrap.Account
}

// Connect is [Connect] with these settings.
func (a Access) Connect(ctx context.Context) (*Session, error) {
	trust, err := newTrust(a.Server, []byte(a.Authorities))
	if err != nil {
		return nil, err
	}
	return connect(ctx, a.Server, a.Proxy, trust, a.Account)
}
