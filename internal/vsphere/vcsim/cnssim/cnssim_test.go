package cnssim_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/cns"
	"github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/property"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/view"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/soap"
	vim "github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim/cnssim"
)

const (
	w1, w2     = "/dc1/vm/k8s/w-1", "/dc1/vm/k8s/w-2"
	esx1, esx2 = "/dc1/host/compute/esx-1", "/dc1/host/compute/esx-2"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site is a vCenter with a client that is set up as the CSI driver's is. Only w-1's host mounts vsan-1.
type site struct {
	t   *testing.T
	sim *vcsim.Server
	vim *govmomi.Client
	cns *cns.Client
}

func newSite(t *testing.T) *site {
	t.Helper()
	s := &site{t: t, sim: vcsim.Run(t, vcsim.Config{
		Hosts:    []vcsim.Host{{Path: esx1, Datastores: []string{"shared", "vsan-1"}}},
		VMs:      []vcsim.VM{{Path: w1, Host: esx1}, {Path: w2, Host: esx2}},
		Services: []vcsim.Service{cnssim.Service},
	})}
	check(t, s.logIn(vcsim.Password))
	return s
}

func (s *site) logIn(password string) error {
	transport := soap.NewClient(must(soap.ParseURL(s.sim.Address())), false)
	transport.SetThumbprint(s.sim.Address(), s.sim.Thumbprint())
	client := must(vim25.NewClient(s.t.Context(), transport))
	check(s.t, client.UseServiceVersion("vsan"))
	s.vim = &govmomi.Client{Client: client, SessionManager: session.NewManager(client)}
	err := s.vim.Login(s.t.Context(), url.UserPassword(vcsim.User, password))
	s.cns = must(cns.NewClient(s.t.Context(), client))
	return err
}

func (s *site) ref(path string) vim.ManagedObjectReference {
	return must(object.NewSearchIndex(s.vim.Client).FindByInventoryPath(s.t.Context(), path)).Reference()
}

func (s *site) result(task *object.Task, err error) types.BaseCnsVolumeOperationResult {
	s.t.Helper()
	check(s.t, err)
	return must(cns.GetTaskResult(s.t.Context(), must(cns.GetTaskInfo(s.t.Context(), task))))
}

// expect fails unless a volume's result has a fault of that type, or none for nil.
func (s *site) expect(result types.BaseCnsVolumeOperationResult, want vim.BaseMethodFault) {
	s.t.Helper()
	var got vim.BaseMethodFault
	if refusal := result.GetCnsVolumeOperationResult().Fault; refusal != nil {
		got = refusal.Fault
	}
	if reflect.TypeOf(got) != reflect.TypeOf(want) {
		s.t.Fatalf("fault %#v, want %T", got, want)
	}
}

func (s *site) spec(name string, datastores ...string) types.CnsVolumeCreateSpec {
	cluster := types.CnsContainerCluster{ClusterType: "KUBERNETES", ClusterId: "prod"}
	spec := types.CnsVolumeCreateSpec{
		Name: name, VolumeType: "BLOCK",
		Metadata:             types.CnsVolumeMetadata{ContainerCluster: cluster, ContainerClusterArray: []types.CnsContainerCluster{cluster}},
		BackingObjectDetails: &types.CnsBlockBackingDetails{CnsBackingObjectDetails: types.CnsBackingObjectDetails{CapacityInMb: 1024}},
	}
	for _, datastore := range datastores {
		spec.Datastores = append(spec.Datastores, s.ref("/dc1/datastore/"+datastore))
	}
	return spec
}

func (s *site) create(spec types.CnsVolumeCreateSpec) types.BaseCnsVolumeOperationResult {
	return s.result(s.cns.CreateVolume(s.t.Context(), []types.CnsVolumeCreateSpec{spec}))
}

func (s *site) volumeOn(datastore string) types.CnsVolumeId {
	s.t.Helper()
	created := s.create(s.spec("pvc-1", datastore))
	s.expect(created, nil)
	return created.GetCnsVolumeOperationResult().VolumeId
}

func (s *site) attach(id types.CnsVolumeId, vm vim.ManagedObjectReference) types.BaseCnsVolumeOperationResult {
	return s.result(s.cns.AttachVolume(s.t.Context(), []types.CnsVolumeAttachDetachSpec{{VolumeId: id, Vm: vm}}))
}

func (s *site) detach(id types.CnsVolumeId, vm vim.ManagedObjectReference) types.BaseCnsVolumeOperationResult {
	return s.result(s.cns.DetachVolume(s.t.Context(), []types.CnsVolumeAttachDetachSpec{{VolumeId: id, Vm: vm}}))
}

func (s *site) extend(id types.CnsVolumeId, megabytes int64) types.BaseCnsVolumeOperationResult {
	return s.result(s.cns.ExtendVolume(s.t.Context(), []types.CnsVolumeExtendSpec{{VolumeId: id, CapacityInMb: megabytes}}))
}

func (s *site) delete(id types.CnsVolumeId, withDisk bool) types.BaseCnsVolumeOperationResult {
	return s.result(s.cns.DeleteVolume(s.t.Context(), []types.CnsVolumeId{id}, withDisk))
}

func (s *site) query(ids ...types.CnsVolumeId) []types.CnsVolume {
	return must(s.cns.QueryAllVolume(s.t.Context(), types.CnsQueryFilter{VolumeIds: ids}, types.CnsQuerySelection{})).Volumes
}

// device returns the volume's disk among a VM's devices, or nil.
func (s *site) device(vm string, id types.CnsVolumeId) *vim.VirtualDisk {
	for _, device := range must(object.NewVirtualMachine(s.vim.Client, s.ref(vm)).Device(s.t.Context())) {
		if disk, ok := device.(*vim.VirtualDisk); ok && disk.VDiskId != nil && disk.VDiskId.Id == id.Id {
			return disk
		}
	}
	return nil
}

func TestAVolumeIsADiskOfTheVMThatItIsAttachedTo(t *testing.T) {
	s := newSite(t)
	id := s.volumeOn("shared")
	attached := s.attach(id, s.ref(w1))
	s.expect(attached, nil)
	s.expect(s.extend(id, 2048), nil)

	disk := s.device(w1, id)
	if disk == nil || disk.CapacityInBytes != 2<<30 {
		t.Fatalf("w-1 has the disk %+v, want one of 2 GiB", disk)
	}
	uuid := attached.(*types.CnsVolumeAttachResult).DiskUUID
	if backing := disk.Backing.(*vim.VirtualDiskFlatVer2BackingInfo); len(uuid) != 36 || backing.Uuid != uuid {
		t.Errorf("the attachment gave the UUID %q, and the device has %q", uuid, backing.Uuid)
	}
	if size := s.query(id)[0].BackingObjectDetails.GetCnsBackingObjectDetails().CapacityInMb; size != 2048 {
		t.Errorf("the volume has %d MB, want 2048", size)
	}

	check(t, s.sim.PowerOff(w1))
	s.expect(s.detach(id, s.ref(w1)), nil)
	s.expect(s.attach(id, s.ref(w2)), nil)
	if s.device(w1, id) != nil || s.device(w2, id) == nil {
		t.Error("the disk did not move from w-1 to w-2")
	}
	s.expect(s.detach(id, s.ref(w2)), nil)
	must(os.Stat(s.sim.DiskFile(id.Id)))
	s.expect(s.delete(id, true), nil)
	if _, err := os.Stat(s.sim.DiskFile(id.Id)); !os.IsNotExist(err) || len(s.query()) != 0 {
		t.Errorf("after the deletion: the file: %v; volumes: %v", err, s.query())
	}
}

func TestPlacesAVolumeWhereThePolicyIsSatisfied(t *testing.T) {
	s := newSite(t)
	spec := s.spec("pvc-1", "shared", "vsan-1")
	spec.Profile = []vim.BaseVirtualMachineProfileSpec{&vim.VirtualMachineDefinedProfileSpec{ProfileId: vcsim.PolicyID(vcsim.DefaultPolicy)}}
	created := s.create(spec).(*types.CnsVolumeCreateResult)
	if got := s.sim.PathOf(created.PlacementResults[0].Datastore); got != "/dc1/datastore/vsan-1" {
		t.Errorf("placed on %s, want vsan-1", got)
	}
	if got := s.query(created.VolumeId)[0].DatastoreUrl; got != vcsim.DatastoreURL("/dc1/datastore/vsan-1") {
		t.Errorf("the volume's datastore is %s, want the URL of vsan-1", got)
	}
	spec.Datastores = spec.Datastores[:1]
	s.expect(s.create(spec), &vim.InvalidArgument{})
}

func TestRefusesWithTheFaultsThatTheDriverKnows(t *testing.T) {
	s := newSite(t)
	id, unknown, vm1, vm2 := s.volumeOn("vsan-1"), types.CnsVolumeId{Id: "unknown"}, s.ref(w1), s.ref(w2)
	s.expect(s.attach(unknown, vm1), &vim.NotFound{})
	s.expect(s.extend(unknown, 2048), &vim.NotFound{})
	s.expect(s.delete(unknown, true), &vim.NotFound{})
	s.expect(s.create(s.spec("nowhere")), &vim.InvalidArgument{})
	s.expect(s.extend(id, 512), &vim.InvalidArgument{})
	s.expect(s.attach(id, vm2), &vim.InaccessibleDatastore{})

	s.expect(s.attach(id, vm1), nil)
	s.expect(s.attach(id, vm1), &vim.ResourceInUse{})
	s.expect(s.attach(id, vm2), &vim.ResourceInUse{})
	s.expect(s.delete(id, true), &vim.ResourceInUse{})
	s.expect(s.detach(id, vm2), &vim.NotFound{})

	check(t, s.sim.SetHostConnected(esx1, false))
	s.expect(s.detach(id, vm1), &vim.HostNotConnected{})
	if s.device(w1, id) == nil {
		t.Error("a refused call took the disk off w-1")
	}

	check(t, s.sim.DeleteVM(w1))
	s.expect(s.detach(id, vm1), &vim.ManagedObjectNotFound{})
	if left := s.query(); len(left) != 0 {
		t.Errorf("volumes %v outlived their disks", left)
	}
}

func TestRegistersADiskThatExists(t *testing.T) {
	s := newSite(t)
	id, spec := s.volumeOn("shared"), s.spec("by-hand")
	spec.BackingObjectDetails = &types.CnsBlockBackingDetails{BackingDiskId: id.Id}
	s.expect(s.create(spec), &types.CnsAlreadyRegisteredFault{})
	s.expect(s.delete(id, false), nil)
	s.expect(s.create(spec), nil)
	if got := s.query(id); len(got) != 1 || got[0].Name != "by-hand" {
		t.Errorf("volumes %+v, want by-hand", got)
	}
	s.expect(s.delete(id, true), nil)
	s.expect(s.create(spec), &vim.NotFound{})
}

func TestAnUpdateOfMetadataKeepsTheEntitiesThatItDoesNotName(t *testing.T) {
	s := newSite(t)
	id := s.volumeOn("shared")
	update := func(kind string, remove bool) {
		entity := &types.CnsKubernetesEntityMetadata{EntityType: kind}
		entity.EntityName, entity.Delete = "db", remove
		spec := types.CnsVolumeMetadataUpdateSpec{VolumeId: id, Metadata: s.spec("").Metadata}
		spec.Metadata.EntityMetadata = []types.BaseCnsEntityMetadata{entity}
		s.expect(s.result(s.cns.UpdateVolumeMetadata(t.Context(), []types.CnsVolumeMetadataUpdateSpec{spec})), nil)
	}
	update("PERSISTENT_VOLUME_CLAIM", false)
	update("PERSISTENT_VOLUME_CLAIM", false)
	update("POD", false)
	update("POD", true)

	got := s.query(id)[0].Metadata
	if len(got.EntityMetadata) != 1 || len(got.ContainerClusterArray) != 1 {
		t.Fatalf("metadata %+v, want one entity and one cluster", got)
	}
	if kind := got.EntityMetadata[0].(*types.CnsKubernetesEntityMetadata).EntityType; kind != "PERSISTENT_VOLUME_CLAIM" {
		t.Errorf("the entity left is a %s, want the claim", kind)
	}
}

func TestQueriesFilterAndPage(t *testing.T) {
	s := newSite(t)
	ctx := t.Context()
	for i := range 3 {
		s.create(s.spec(fmt.Sprint("pvc-", i), "shared"))
	}
	foreign := s.spec("foreign", "shared")
	foreign.Metadata = types.CnsVolumeMetadata{ContainerCluster: types.CnsContainerCluster{ClusterId: "staging"}}
	s.create(foreign)

	filter := types.CnsQueryFilter{ContainerClusterIds: []string{"prod"}, Cursor: &types.CnsCursor{Limit: 2}}
	var names []string
	for _, offset := range []int64{2, 3} {
		page := s.result(s.cns.QueryVolumeAsync(ctx, filter, nil)).(*types.CnsAsyncQueryResult).QueryResult
		if page.Cursor.Offset != offset || page.Cursor.TotalRecords != 3 {
			t.Fatalf("cursor %+v, want %d of 3", page.Cursor, offset)
		}
		for _, volume := range page.Volumes {
			names = append(names, volume.Name)
		}
		filter.Cursor = &page.Cursor
	}
	if !slices.Equal(names, []string{"pvc-0", "pvc-1", "pvc-2"}) {
		t.Errorf("the cluster has %v", names)
	}

	if named := must(s.cns.QueryVolume(ctx, &types.CnsQueryFilter{Names: []string{"foreign"}})).Volumes; len(named) != 1 {
		t.Errorf("by name: %+v, want one", named)
	}
	if _, err := s.cns.QueryVolume(ctx, &types.CnsQueryFilter{HealthStatus: "red"}); !fault.Is(err, &vim.NotSupported{}) {
		t.Errorf("by health: %v, want NotSupported", err)
	}
	info := must(cns.GetTaskInfo(ctx, must(s.cns.QuerySnapshots(ctx, types.CnsSnapshotQueryFilter{}))))
	if snapshots := must(cns.GetQuerySnapshotsTaskResult(ctx, info)); len(snapshots.Entries) != 0 {
		t.Errorf("snapshots %+v", snapshots)
	}
}

func TestANewPasswordIsNeededOnceTheSessionEnds(t *testing.T) {
	s := newSite(t)
	expectRefusal := func(when string) {
		t.Helper()
		if _, err := s.cns.QueryVolume(t.Context(), &types.CnsQueryFilter{}); !fault.Is(err, &vim.NotAuthenticated{}) {
			t.Errorf("%s: %v, want NotAuthenticated", when, err)
		}
	}
	s.sim.SetPassword(vcsim.User, "another")
	id := s.volumeOn("shared")
	s.sim.ExpireSessions()
	expectRefusal("after the session")
	if err := s.logIn(vcsim.Password); !fault.Is(err, &vim.InvalidLogin{}) {
		t.Errorf("the old password: %v, want InvalidLogin", err)
	}
	expectRefusal("after a rejected login")
	check(t, s.logIn("another"))
	s.expect(s.delete(id, true), nil)
}

// The driver has one standing wait on a list view, to which it adds each task.
func TestEveryTaskEndsInTheDriversListView(t *testing.T) {
	s := newSite(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	list := must(view.NewManager(s.vim.Client).CreateListView(ctx, nil))
	filter := new(property.WaitFilter).Add(list.Reference(), "Task", []string{"info"}, &vim.TraversalSpec{Type: "ListView", Path: "view"})
	collector := must(property.DefaultCollector(s.vim.Client).Create(ctx))
	const tasks = 100
	ended, stopped := make(chan vim.TaskInfo, 10*tasks), make(chan error, 1)
	go func() {
		stopped <- property.WaitForUpdatesEx(ctx, collector, filter, func(updates []vim.ObjectUpdate) bool {
			for _, update := range updates {
				for _, change := range update.ChangeSet {
					if info, ok := change.Val.(vim.TaskInfo); ok && info.State == vim.TaskInfoStateSuccess {
						ended <- info
					}
				}
			}
			return false
		})
	}()

	spec := s.spec("pvc", "shared")
	for i := range tasks {
		task := []vim.ManagedObjectReference{must(s.cns.CreateVolume(ctx, []types.CnsVolumeCreateSpec{spec})).Reference()}
		must(list.Add(ctx, task))
		var info vim.TaskInfo
		for info.Task != task[0] {
			select {
			case info = <-ended:
			case err := <-stopped:
				t.Fatalf("task %d was not reported: %v", i, err)
			}
		}
		s.expect(must(cns.GetTaskResult(ctx, &info)), nil)
		must(list.Remove(ctx, task))
	}
}
