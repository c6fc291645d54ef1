package vcenter

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"github.com/vmware/govmomi/vapi/library"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/tags"
	vapi "github.com/vmware/govmomi/vapi/vcenter"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func failure[T any](_ T, err error) error { return err }

// tryWrites sends one of each kind, and returns the errors.
func tryWrites(ctx context.Context, client soap.RoundTripper, restClient *rest.Client) map[string]error {
	vm := ref{Type: "VirtualMachine", Value: "vm-0"}
	disguised := restClient.Resource("/com/vmware/content/library").WithAction("find").WithAction("delete")
	return map[string]error{
		"power off":   failure(methods.PowerOffVM_Task(ctx, client, &types.PowerOffVM_Task{This: vm})),
		"power on":    failure(methods.PowerOnVM_Task(ctx, client, &types.PowerOnVM_Task{This: vm})),
		"reset":       failure(methods.ResetVM_Task(ctx, client, &types.ResetVM_Task{This: vm})),
		"destroy":     failure(methods.Destroy_Task(ctx, client, &types.Destroy_Task{This: vm})),
		"reconfigure": failure(methods.ReconfigVM_Task(ctx, client, &types.ReconfigVM_Task{This: vm})),
		"unregister":  failure(methods.UnregisterVM(ctx, client, &types.UnregisterVM{This: vm})),
		"clone":       failure(methods.CloneVM_Task(ctx, client, &types.CloneVM_Task{This: vm, Folder: vm, Name: "<Body><Login>"})),
		"tag":         failure(tags.NewManager(restClient).CreateCategory(ctx, &tags.Category{Name: "x"})),
		"delete item": library.NewManager(restClient).DeleteLibraryItem(ctx, &library.Item{ID: "x"}),
		"deploy":      failure(vapi.NewManager(restClient).DeployLibraryItem(ctx, "x", vapi.Deploy{})),
		"deploy vmtx": failure(vapi.NewManager(restClient).DeployTemplateLibraryItem(ctx, "x filter", vapi.DeployTemplate{})),
		"two actions": restClient.Do(ctx, disguised.Request(http.MethodPost), nil),
	}
}

func TestEachClientLetsOnlyItsOwnCallsThrough(t *testing.T) {
	sim := vcsim.Run(t, vcsim.Config{})
	fencer, err := Access{Server: sim.VCenter(), Account: sim.Account()}.ConnectFencer(t.Context(), &change.Gate{})
	if err != nil {
		t.Fatal(err)
	}
	defer fencer.Close()
	s := fencer.sender

	expect := func(client string, results map[string]error, allowed string, calls int) {
		for write, err := range results {
			if _, forbidden := errors.AsType[forbiddenError](err); forbidden == (write == allowed) {
				t.Errorf("%s, %s: got %v", client, write, err)
			}
		}
		if got := sim.Usage().Calls; got != calls {
			t.Errorf("%s: %d calls have reached vCenter, want %d", client, got, calls)
		}
	}
	sim.ResetUsage()
	expect("a session", tryWrites(t.Context(), s.session.vim, s.session.rest), "", 0)
	expect("a session's policy client", tryWrites(t.Context(), s.session.pbm, s.session.rest), "", 0)
	expect("a session's volume client", tryWrites(t.Context(), s.session.newVolumeClient(), s.session.rest), "", 0)
	expect("a fencer beside the gate", tryWrites(t.Context(), s.soapWrites, s.restWrites), "", 0)
	_ = s.send(t.Context(), "try all", func(ctx context.Context) error {
		expect("a session behind the gate", tryWrites(ctx, s.session.vim, s.session.rest), "", 0)
		expect("a fencer", tryWrites(ctx, s.soapWrites, s.restWrites), "power off", 1)
		return nil
	})
}
