package vcenter_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/guestinfo"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

const (
	newID, secondID, thirdID = "50000000-0000-4000-8000-000000000001", "50000000-0000-4000-8000-000000000002",
		"50000000-0000-4000-8000-000000000003"

	east                = "/dc1/host/east"
	ovfItem, vmTemplate = "library:images/ova", "library:images/vmtx"
	publicKey           = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"
)

var onEast = bootstrap.Placement{Cluster: east, Datastore: "fast", ResourcePool: "k8s"}

// factory is a simulated vCenter with an empty folder, and templates that lack all that a node needs.
type factory struct {
	*vcsim.Server
	t       *testing.T
	cluster *bootstrap.Cluster
	gate    *change.Gate
	writer  *vcenter.Writer
}

func newFactory(t *testing.T, edits ...func(*vcsim.Config)) *factory {
	t.Helper()
	old := vcsim.VM{
		Template: true, Hardware: 10, NoDiskUUID: true, NoPVSCSI: true, VAppConfig: true, CPUs: 2, MemoryMB: 1024, DiskMB: 10240,
		NICs: vcsim.On("VM Network"), PlainDisks: []string{"[shared] ubuntu/ubuntu_1.vmdk"},
		ExtraConfig: map[string]string{
			"guestinfo.userdata": "secret", "GuestInfo.vendordata": "secret", guestinfo.HostKey: publicKey,
			"kubeadm-vsphere.mark": soundMark, "tools.syncTime": "FALSE",
		},
	}
	template := old
	template.Path = ubuntuTemplate
	config := vcsim.Config{
		VMs: []vcsim.VM{template}, Folders: []string{prod}, Guests: vcsim.CloudInitStandIn,
		Hosts:      []vcsim.Host{{Path: east + "/esx-a"}, {Path: east + "/esx-b"}},
		Clusters:   []vcsim.Cluster{{Path: east, DRS: true, ResourcePools: []string{"k8s"}}},
		Datastores: []vcsim.Datastore{{Path: "/dc1/datastore/fast"}},
		Networks:   []vcsim.Network{{Path: "/dc1/network/k8s", Distributed: true}, {Path: "/dc1/network/storage"}},
		Library:    []vcsim.LibraryItem{{Library: "images", Name: "ova", OVF: true, VM: old}, {Library: "images", Name: "vmtx", VM: old}},
	}
	for _, edit := range edits {
		edit(&config)
	}
	f := &factory{Server: vcsim.Run(t, config), t: t, gate: &change.Gate{}}
	f.cluster = placedAt(f.Server, onEast)
	f.cluster.Pools[1].Machines.Networks = []bootstrap.MachineNetwork{{Name: "k8s"}, {Name: "storage"}}
	t.Cleanup(func() { equal(t, "open sessions", f.Usage().OpenSessions, 0) })
	f.writer = f.connect()
	return f
}

func denying(path string, privileges ...string) func(*vcsim.Config) {
	return func(c *vcsim.Config) {
		c.Accounts = []vcsim.Account{{User: vcsim.User, Password: vcsim.Password, Denied: map[string][]string{path: privileges}}}
	}
}

func (f *factory) access() vcenter.Access {
	return vcenter.Access{Server: f.VCenter(prod), Account: f.Account()}
}

func (f *factory) connect() *vcenter.Writer {
	f.t.Helper()
	writer, err := f.access().ConnectWriter(f.t.Context(), f.cluster, f.gate)
	check(f.t, err)
	f.t.Cleanup(writer.Close)
	return writer
}

func (f *factory) site() *vcenter.Site {
	f.t.Helper()
	session, err := f.access().Connect(f.t.Context())
	check(f.t, err)
	defer session.Close()
	site, err := session.Site(f.t.Context(), f.cluster, f.Account())
	check(f.t, err)
	return site
}

// order is for a VM on esx-b, with a static address on its first NIC and DHCP on its second.
func (f *factory) order(name, id, template string) vcenter.Order {
	f.t.Helper()
	f.cluster.Pools[1].Machines.Template = template
	site := f.site()
	place := site.Places[onEast]
	host := place.Hosts[1]
	return vcenter.Order{
		Name: name, Template: site.Templates[template], Place: place, Host: host.Object,
		Networks: []vcenter.Network{host.Networks["k8s"][0], host.Networks["storage"][0]},
		Mark: bootstrap.Mark{
			Version: 1, Cluster: "prod", Endpoint: "192.0.2.100:6443", InstanceUUID: id,
			Template: template, CPUs: 6, MemoryMB: 16384, DiskMB: 81920, Placement: onEast,
			NICs: []bootstrap.MarkedNIC{{Network: "k8s", Address: netip.MustParsePrefix("192.0.2.21/24")}, {Network: "storage"}},
		},
	}
}

func guestKeys(name string) func(bootstrap.Mark, []string) (map[string]string, error) {
	return func(mark bootstrap.Mark, macs []string) (map[string]string, error) {
		return guestinfo.Keys(name, mark, macs, guestinfo.Login{User: "k8s", Port: 22, PublicKey: publicKey})
	}
}

func (f *factory) clone(name, id string) {
	f.t.Helper()
	check(f.t, f.writer.Clone(f.t.Context(), f.order(name, id, ubuntuTemplate)))
}

// configured makes w-1, ready for its first start.
func (f *factory) configured() {
	f.t.Helper()
	f.clone("w-1", newID)
	check(f.t, f.writer.Configure(f.t.Context(), newID, guestKeys("w-1")))
}

func (f *factory) started() {
	f.t.Helper()
	f.configured()
	check(f.t, f.writer.PowerOn(f.t.Context(), newID))
}

func (f *factory) vm(path string) vcsim.VM {
	f.t.Helper()
	vm, exists := f.VM(path)
	if !exists {
		f.t.Fatalf("there is no %s", path)
	}
	return vm
}

func (f *factory) mark(path string) (mark bootstrap.Mark) {
	f.t.Helper()
	check(f.t, json.Unmarshal([]byte(f.vm(path).ExtraConfig["kubeadm-vsphere.mark"]), &mark))
	return mark
}

func (f *factory) inFolder() []string {
	all := lists.Map(f.VMs(), func(vm vcsim.VM) string { return vm.Path })
	return lists.Filter(all, func(path string) bool { return strings.HasPrefix(path, prod+"/") })
}

// writes runs work, and returns the methods of the writes that vCenter received meanwhile.
func (f *factory) writes(work func()) []string {
	earlier := len(f.Writes())
	work()
	return lists.Map(f.Writes()[earlier:], func(w vcsim.Write) string { return w.Method })
}

func lastRequest[T types.AnyType](f *factory) (last T) {
	f.t.Helper()
	found := false
	for _, write := range f.Writes() {
		if request, ok := write.Request.(T); ok {
			last, found = request, true
		}
	}
	if !found {
		f.t.Fatalf("vCenter has received no %T", last)
	}
	return last
}

func (f *factory) await(what string, done func() bool) {
	f.t.Helper()
	check(f.t, wait.Until(f.within(time.Minute), 10*time.Millisecond, func(context.Context) error {
		if !done() {
			return errors.New("still waiting until " + what)
		}
		return nil
	}))
}

func (f *factory) within(limit time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(f.t.Context(), limit)
	f.t.Cleanup(cancel)
	return ctx
}

// timesOut expects a wait to end at its deadline and say some texts. A slow machine gets more time to reach that wait.
func (f *factory) timesOut(work func(context.Context) error, texts ...string) {
	f.t.Helper()
	var err error
	for limit := time.Second; limit < time.Minute; limit *= 2 {
		if err = work(f.within(limit)); err == nil || strings.Contains(err.Error(), texts[0]) {
			break
		}
	}
	says(f.t, err, texts...)
	equal(f.t, "is a time-out", errors.Is(err, context.DeadlineExceeded), true)
}

func refusedAsNotOurs(t *testing.T, what string, err error) {
	t.Helper()
	if refusal, ok := errors.AsType[*checks.Refusal](err); !ok || refusal.Findings[0].Check != "vm-not-ours" {
		t.Errorf("%s: got %v, want vm-not-ours", what, err)
	}
}
