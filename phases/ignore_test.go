package phases

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
)

// withTwins is the minimal example, in which both nodes have a namesake in another folder.
func withTwins(t *testing.T, ignored ...string) Options {
	t.Helper()
	cluster, err := bootstrap.Load("../examples/minimal/cluster.yaml")
	if err != nil {
		t.Fatal(err)
	}
	topology, err := bootstrap.LoadTopology("../examples/minimal/topology.yaml", cluster)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"cp-1", "w-1"} {
		topology.VCenters[0].Others = append(topology.VCenters[0].Others, bootstrap.VM{Name: name, Path: "/dc1/vm/dev/" + name, Hostname: name})
	}
	cluster.IgnoreChecks = ignored
	return Options{Cluster: cluster, Discovered: topology}
}

func expectFindings(t *testing.T, findings bootstrap.Findings, want ...string) {
	t.Helper()
	findings = lists.Filter(findings, func(f bootstrap.Finding) bool { return f.Severity != bootstrap.SeverityInfo })
	got := lists.Map(findings, func(f bootstrap.Finding) string { return fmt.Sprint(f.Severity, " ", f.Check, " ", f.Subject) })
	if !slices.Equal(got, want) {
		t.Errorf("the findings are %q, want %q", got, want)
	}
}

func TestIgnoreChecksSoftensAnErrorAndHidesAWarning(t *testing.T) {
	check := &CheckRun{Options: withTwins(t, "hostname-twin", "control-plane-size")}
	vm := &check.Discovered.VCenters[0].VMs[0]
	vm.CPUs, vm.MemoryMB = 1, 1024
	if err := Check().Run(t.Context(), check, nil); err != nil {
		t.Error(err)
	}
	expectFindings(t, check.Findings, "warning control-plane-size cp-1")
}

func TestIgnoreChecksHoldsForABundleAndForAJoinByToken(t *testing.T) {
	for config, want := range map[string]string{"": "runtime-missing", "ignoreChecks: [runtime-missing]\n": "<nil>"} {
		s := newSite(t, config)
		fromBundle := s.byToken()
		fromBundle.Bundle = s.bundle
		for _, run := range []NodeRun{s.byToken(), fromBundle} {
			vm := s.boot("w-1")
			s.must(vm.Remove("/var/run/containerd/containerd.sock"))
			if _, err := s.run(vm, Join(), run); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("with %q and the bundle %q: got %v, want %s", config, run.Bundle, err, want)
			}
		}
	}
}

func TestApplyWarnsOfANamesakeOnlyUntilTheNodeIsPinned(t *testing.T) {
	server := apistandin.Start(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system},
  data: {ClusterConfiguration: "controlPlaneEndpoint: 192.0.2.11"}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: vsphere-cloud-secret, namespace: kubeadm-vsphere},
  data: {vc.example.com.username: YQ==, vc.example.com.password: YQ==}}`,
		`{apiVersion: v1, kind: Node, metadata: {name: cp-1}, spec: {providerID: "vsphere://42010203-0405-0607-0809-0a0b0c0d0e01"}}`)
	// Without an account, apply keeps the Secret and tries no login.
	for _, variable := range []string{"VSPHERE_USER", "VSPHERE_PASSWORD", "GOVC_USERNAME", "GOVC_PASSWORD"} {
		t.Setenv(variable, "")
	}
	apply := &ApplyRun{Options: withTwins(t)}
	apply.RESTConfig, apply.DryRun = server.Config, true
	if err := Apply().Run(t.Context(), apply, nil); err != nil {
		t.Error(err)
	}
	expectFindings(t, apply.Findings, "warning hostname-twin w-1")
}
