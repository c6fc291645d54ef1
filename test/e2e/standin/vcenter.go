package main

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
	"k8s.io/klog/v2"
)

// vcenter is one configured server and its session.
type vcenter struct {
	endpoint
	secrets secretSource
	client  *vim25.Client
	account *url.Userinfo
}

// machine is a VM and where it was found.
type machine struct {
	mo.VirtualMachine
	vcenter    *vcenter
	datacenter string
}

// connect makes sure of a live session. It reads the Secret only once vCenter has rejected the account that it has,
// which at first is the inline one, however empty.
func (v *vcenter) connect(ctx context.Context) error {
	if v.client != nil {
		if current, err := session.NewManager(v.client).UserSession(ctx); err == nil && current != nil {
			return nil
		}
	}
	err := v.login(ctx)
	if !fault.Is(err, &types.InvalidLogin{}) || v.SecretName == "" {
		return err
	}
	account, err := v.secretAccount()
	if err != nil {
		return err
	}
	v.account = account
	return v.login(ctx)
}

// login logs every failure, as upstream does, and so also that of the empty account.
func (v *vcenter) login(ctx context.Context) error {
	client, err := v.dial(ctx)
	if err == nil {
		err = session.NewManager(client).Login(ctx, v.account)
	}
	if err != nil {
		klog.Errorf("Failed to create govmomi client. err: %v", err)
		return err
	}
	v.client = client
	return nil
}

func (v *vcenter) dial(ctx context.Context) (*vim25.Client, error) {
	host := net.JoinHostPort(v.Server, strconv.Itoa(int(v.Port)))
	client := soap.NewClient(&url.URL{Scheme: "https", Host: host, Path: vim25.Path}, v.Insecure)
	if v.CAFile != "" {
		if err := client.SetRootCAs(v.CAFile); err != nil {
			return nil, err
		}
	}
	client.SetThumbprint(host, v.Thumbprint)
	return vim25.NewClient(ctx, client)
}

func (v *vcenter) secretAccount() (*url.Userinfo, error) {
	secret, err := v.secrets(v.SecretNamespace, v.SecretName)
	if err != nil {
		return nil, err
	}
	return accountFor(v.Server, secret.Data)
}

// machines reads every VM of the configured datacenters. Folders never narrow the provider's search.
func (v *vcenter) machines(ctx context.Context) ([]machine, error) {
	if err := v.connect(ctx); err != nil {
		return nil, fmt.Errorf("cannot connect to vCenter %s: %w", v.Server, err)
	}
	datacenters, err := v.datacenters(ctx)
	if err != nil {
		return nil, err
	}
	var all []machine
	for _, datacenter := range datacenters {
		vms, err := readVMs(ctx, datacenter)
		if err != nil {
			return nil, err
		}
		for _, vm := range vms {
			all = append(all, machine{vm, v, v.Server + datacenter.InventoryPath})
		}
	}
	return all, nil
}

func (v *vcenter) datacenters(ctx context.Context) ([]*object.Datacenter, error) {
	finder := find.NewFinder(v.client)
	if len(v.Datacenters) == 0 {
		return finder.DatacenterList(ctx, "*")
	}
	var all []*object.Datacenter
	// Upstream joins the list with commas and splits it again, which breaks a name that holds one.
	for name := range strings.SplitSeq(strings.Join(v.Datacenters, ","), ",") {
		datacenter, err := finder.Datacenter(ctx, strings.TrimSpace(name))
		if err != nil {
			return nil, err
		}
		all = append(all, datacenter)
	}
	return all, nil
}

func readVMs(ctx context.Context, datacenter *object.Datacenter) ([]mo.VirtualMachine, error) {
	kinds := []string{"VirtualMachine"}
	container, err := view.NewManager(datacenter.Client()).CreateContainerView(ctx, datacenter.Reference(), kinds, true)
	if err != nil {
		return nil, err
	}
	defer func() { _ = container.Destroy(ctx) }()
	var vms []mo.VirtualMachine
	err = container.Retrieve(ctx, kinds, []string{"summary", "guest", "runtime", "resourcePool", "config.extraConfig"}, &vms)
	return vms, err
}
