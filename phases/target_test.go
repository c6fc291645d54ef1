package phases_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func TestADryRunOnANodeIsPendingExactlyWhenItHasActions(t *testing.T) {
	const (
		uuid     = "42010002-0405-0607-0809-0a0b0c0d0e0f"
		settings = `{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system},
  data: {ClusterConfiguration: "{controlPlaneEndpoint: '192.0.2.100:6443', etcd: {external: {}}}"}}`
		record = `{apiVersion: v1, kind: ConfigMap, metadata: {name: vsphere-nodes, namespace: kubeadm-vsphere},
  data: {w-1: "vsphere://` + uuid + `"}}`
		other      = `{apiVersion: v1, kind: Node, metadata: {name: cp-1}}`
		attachment = `{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: csi-1},
  spec: {attacher: csi.vsphere.vmware.com, nodeName: w-1, source: {persistentVolumeName: pv-db}}}`
		upgradeLock = `{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: kubeadm-vsphere-upgrade, namespace: kube-system},
  spec: {holderIdentity: w-1}}`
		nodeWithTaints = `{apiVersion: v1, kind: Node, metadata: {name: w-1}, spec: {providerID: "vsphere://` + uuid + `", taints: [%s]},
  status: {nodeInfo: {systemUUID: ` + uuid + `}, conditions: [{type: Ready, status: Unknown}]}}`
	)
	node := fmt.Sprintf(nodeWithTaints, "")
	tainted := fmt.Sprintf(nodeWithTaints, "{key: node.kubernetes.io/out-of-service, effect: NoExecute}")

	sim := vcsim.Run(t, vcsim.Config{VMs: []vcsim.VM{{Path: "/dc1/vm/w-1", UUID: uuid, PoweredOff: true}}})
	cluster, err := bootstrap.Parse("cluster.yaml", fmt.Appendf(nil, `
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
vcenters: [{server: %q, thumbprint: %q, folders: [/dc1/vm]}]
controlPlane: {endpoint: 192.0.2.100}
pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}, {name: workers, vms: ["w-*"]}]
`, sim.Address(), sim.Thumbprint()))
	if err != nil {
		t.Fatal(err)
	}

	for _, c := range []struct {
		name, command string
		objects       []string
		// live and dump are the actions against an API server and on a dump, which shows no lock.
		live, dump string
	}{
		{"untainted", "recover", []string{node}, "taint", "taint"},
		{"tainted, with a volume to wait for", "recover", []string{tainted, attachment}, "detach", "detach"},
		{"gone, with a volume", "recover", []string{attachment}, "detach", "detach"},
		{"recovered", "recover", []string{tainted}, "", ""},
		{"present", "remove", []string{tainted}, "delete-node", "delete-node"},
		{"gone, with its upgrade's lock left", "remove", []string{upgradeLock}, "free-lock", ""},
		{"gone", "remove", nil, "", ""},
	} {
		objects := append(c.objects, settings, record, other)
		expect := func(t *testing.T, options phases.TargetOptions, want string) {
			options.Node, options.DryRun, options.Cluster = "w-1", true, cluster
			options.Accounts = map[string]bootstrap.Account{cluster.VCenters[0].Server: sim.Account()}
			report, pending := dryRunOnNode(t, c.command, options)
			var actions []string
			for _, action := range report.Actions {
				actions = append(actions, action.Action)
			}
			if got := strings.Join(actions, " "); got != want || pending != (want != "") {
				t.Errorf("the actions are %q and pending is %t; want %q", got, pending, want)
			}
		}
		t.Run(c.command+" "+c.name, func(t *testing.T) {
			expect(t, phases.TargetOptions{Options: phases.Options{Kubeconfig: apistandin.Start(t, objects...).Kubeconfig}}, c.live)
		})
		t.Run(c.command+" "+c.name+" on a dump", func(t *testing.T) {
			dump := filepath.Join(t.TempDir(), "objects.yaml")
			if err := os.WriteFile(dump, []byte(strings.Join(objects, "\n---\n")), 0o600); err != nil {
				t.Fatal(err)
			}
			expect(t, phases.TargetOptions{Objects: dump}, c.dump)
		})
	}
}

func dryRunOnNode(t *testing.T, command string, options phases.TargetOptions) (_ phases.NodeReport, pending bool) {
	t.Helper()
	if command == "remove" {
		run := &phases.RemoveRun{TargetOptions: options}
		defer run.Close()
		if err := phases.Remove().Run(t.Context(), run, nil); err != nil {
			t.Fatal(err)
		}
		return run.Result(), run.Pending()
	}
	run := &phases.RecoverRun{TargetOptions: options}
	defer run.Close()
	if err := phases.Recover().Run(t.Context(), run, nil); err != nil {
		t.Fatal(err)
	}
	return run.Result(), run.Pending()
}
