package phases_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func TestAWorkflowRunsOnValuesAlone(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, variable := range []string{"KUBECONFIG", "VSPHERE_USER", "VSPHERE_PASSWORD"} {
		t.Setenv(variable, "not to be used")
	}
	vcenter := vcsim.Run(t, vcsim.Config{VMs: []vcsim.VM{{Path: "/dc1/vm/prod/cp-1", NICs: vcsim.On("k8s", "192.0.2.11/24")}}})
	server := apistandin.Start(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system},
  data: {ClusterConfiguration: "controlPlaneEndpoint: 192.0.2.11"}}`)
	cluster, err := bootstrap.Parse("in memory", fmt.Appendf(nil, `apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
vcenters: [{server: %q, thumbprint: %q, folders: [/dc1/vm/prod]}]
controlPlane: {endpoint: 192.0.2.11}
pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}]
`, vcenter.Address(), vcenter.Thumbprint()))
	if err != nil {
		t.Fatal(err)
	}

	declined, asked := errors.New("declined"), ""
	options := phases.Options{
		Cluster: cluster, RESTConfig: server.Config, Accounts: map[string]bootstrap.Account{vcenter.Address(): vcenter.Account()},
		Approve: func(question phases.Question) error {
			asked = question.Text
			return declined
		},
	}
	err = phases.Apply().Run(t.Context(), &phases.ApplyRun{Options: options}, nil)
	if !errors.Is(err, declined) || !strings.HasPrefix(asked, "Cluster prod at 192.0.2.11:6443: Make ") || len(server.Writes()) > 0 {
		t.Errorf("it asked %q, wrote %q and ended with %v", asked, server.Writes(), err)
	}

	options.Config = "cluster.yaml"
	err = phases.Apply().Run(t.Context(), &phases.ApplyRun{Options: options}, nil)
	if _, wrong := errors.AsType[bootstrap.Problems](err); !wrong || !strings.Contains(err.Error(), "both as a value and as a path") {
		t.Errorf("with a path too: %v", err)
	}
}

var minimal = phases.Options{Config: "../examples/minimal/cluster.yaml", Topology: "../examples/minimal/topology.yaml"}

func TestATopologyAsAValueMustBeThatOfTheCluster(t *testing.T) {
	discovery := &phases.DiscoverRun{Options: minimal}
	if err := phases.Discover().Run(t.Context(), discovery, nil); err != nil {
		t.Fatal(err)
	}
	check := &phases.CheckRun{Options: phases.Options{Config: "../examples/two-vcenters/cluster.yaml", Discovered: discovery.Plan.Topology}}
	err := phases.Check().Run(t.Context(), check, nil)
	if _, wrong := errors.AsType[bootstrap.Problems](err); !wrong || !strings.Contains(err.Error(), "cluster.yaml names 2") {
		t.Errorf("got %v", err)
	}
}

func TestDryRunCountsWhenItIsSetBeforeTheWritePhase(t *testing.T) {
	run, workflow := &phases.RenderRun{Options: minimal, Out: filepath.Join(t.TempDir(), "bundle")}, phases.Render()
	err := workflow[:4].Run(t.Context(), run, nil)
	run.DryRun = true
	if err := errors.Join(err, workflow[4:].Run(t.Context(), run, nil)); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(run.Out); err == nil || !run.Pending() {
		t.Errorf("the bundle was written, or is not pending: %v", err)
	}
}

func TestARollbackNeverCarriesOutAnEarlierRunsPlan(t *testing.T) {
	node, _ := hosttest.New(t, kubelettest.Files(nil))
	run := &phases.KubeletRun{Options: phases.Options{DryRun: true}, Root: node.Root, File: "-", Stdin: strings.NewReader("maxPods: 200")}
	defer run.Close()
	err := phases.KubeletApply().Run(t.Context(), run, nil)
	run.DryRun, run.Interrupted = false, true
	if err := errors.Join(err, phases.KubeletRollback().Run(t.Context(), run, nil)); err != nil || node.Exists(host.LocalDropIn) {
		t.Errorf("the drop-in was written, or the error is %v", err)
	}
}
