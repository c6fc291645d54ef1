package apply_test

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

const (
	folder        = "/dc1/vm/prod"
	providerSet   = "DaemonSet kube-system/vsphere-cloud-controller-manager"
	providerLogin = "Secret kubeadm-vsphere/vsphere-cloud-secret"
)

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// standInSite is a stand-in API server that holds what kubeadm leaves behind, and a simulated vCenter.
type standInSite struct {
	*testing.T
	server  *apistandin.Server
	client  *kube.Client
	vcenter *vcsim.Server
	account bootstrap.Account
	// workers holds more keys of the workers' pool, and extra more lines of cluster.yaml.
	workers, extra string
	release        string
}

func newStandInSite(t *testing.T) *standInSite {
	s := &standInSite{T: t, release: "v1.34.3"}
	s.vcenter = vcsim.Run(t, vcsim.Config{VMs: []vcsim.VM{
		{Path: folder + "/cp-1", NICs: vcsim.On("k8s", "192.0.2.11/24")},
		{Path: folder + "/w-1", NICs: vcsim.On("k8s", "192.0.2.21/24")},
	}})
	s.account = s.vcenter.Account()
	const node = `{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {team: blue}}, spec: {providerID: "vsphere://%s"}}`
	s.server = apistandin.Start(t, kubeadmConfigOf("prod"),
		fmt.Sprintf(node, "cp-1", s.vcenter.UUID(folder+"/cp-1")), fmt.Sprintf(node, "w-1", s.vcenter.UUID(folder+"/w-1")))
	var err error
	s.client, err = kube.ForConfig(s.server.Config)
	s.must(err)
	return s
}

func kubeadmConfigOf(name string) string {
	return `{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system},
  data: {ClusterConfiguration: "{clusterName: ` + name + `, controlPlaneEndpoint: 192.0.2.100}"}}`
}

func (s *standInSite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// outcome is one run of the workflow.
type outcome struct {
	*phases.ApplyRun
	err           error
	steps, writes []string
}

func (s *standInSite) run(dryRun bool) outcome {
	s.Helper()
	cluster, err := bootstrap.Parse("cluster.yaml", fmt.Appendf(nil, `
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: %s
vcenters: [{server: "%s", thumbprint: "%s", folders: [%s]}]
controlPlane: {endpoint: 192.0.2.100}
pools: [{name: cp, role: control-plane, vms: ["cp-*"]}, {name: workers, vms: ["w-*"], %s}]
%s
`, s.release, s.vcenter.Address(), s.vcenter.Thumbprint(), folder, s.workers, s.extra))
	s.must(err)
	o := outcome{ApplyRun: &phases.ApplyRun{Options: phases.Options{
		Cluster: cluster, Kubeconfig: s.server.Kubeconfig, DryRun: dryRun,
		Accounts: map[string]bootstrap.Account{cluster.VCenters[0].Server: s.account},
	}}}
	defer o.Close()
	before := len(s.server.Writes())
	o.err = phases.Apply().Run(s.Context(), o.ApplyRun, nil)
	o.writes = append(o.writes, s.server.Writes()[before:]...)
	for _, change := range o.Changes {
		o.steps = append(o.steps, change.Action+" "+change.Subject)
	}
	return o
}

// apply also sees that a dry run foretells the changes and writes nothing, and that nothing is left to do afterwards.
func (s *standInSite) apply() outcome {
	s.Helper()
	before, made, after, again := s.run(true), s.run(false), s.run(true), s.run(false)
	s.must(errors.Join(before.err, made.err, after.err, again.err))
	equal(s, before.Changes, made.Changes)
	equal(s, []bool{before.Pending(), after.Pending()}, []bool{true, false})
	equal(s, []bool{before.Changed, made.Changed, again.Changed}, []bool{false, true, false})
	equal(s, slices.Concat(before.writes, after.writes, again.writes), nil)
	equal(s, again.steps, nil)
	return made
}

func (s *standInSite) refused(check string) {
	s.Helper()
	o := s.run(false)
	if _, ok := errors.AsType[*bootstrap.Refusal](o.err); !ok || !strings.Contains(o.err.Error(), check) {
		s.Errorf("got %v, want a refusal by %s", o.err, check)
	}
	equal(s, o.writes, nil)
}

func (s *standInSite) password() string {
	secret, err := s.client.CoreV1().Secrets("kubeadm-vsphere").Get(s.Context(), "vsphere-cloud-secret", metav1.GetOptions{})
	s.must(err)
	return string(secret.Data["127.0.0.1.password"])
}

func TestTheFirstRunInstallsInOrderAndTheSecondChangesNothing(t *testing.T) {
	s := newStandInSite(t)
	want := []string{
		"create Namespace kubeadm-vsphere", "create ConfigMap kube-system/vsphere-cloud-config", "create " + providerLogin,
		"create " + providerSet, "create ConfigMap kubeadm-vsphere/vsphere-nodes", "create ConfigMap kubeadm-vsphere/join",
	}
	equal(t, slices.DeleteFunc(s.apply().steps, func(step string) bool { return !slices.Contains(want, step) }), want)
	equal(t, s.password(), vcsim.Password)
	ids, err := s.client.NodeIDs(t.Context())
	s.must(err)
	equal(t, ids, kube.NodeIDs{"cp-1": "vsphere://" + s.vcenter.UUID(folder+"/cp-1"), "w-1": "vsphere://" + s.vcenter.UUID(folder+"/w-1")})
}

func TestANewPasswordIsWrittenAndItsReaderRestarted(t *testing.T) {
	s := newStandInSite(t)
	s.apply()
	s.server.Put(t,
		`{apiVersion: v1, kind: Pod, metadata: {name: provider, namespace: kube-system, labels: {name: vsphere-cloud-controller-manager}}}`,
		`{apiVersion: v1, kind: Pod, metadata: {name: other, namespace: kube-system}}`)
	s.vcenter.SetPassword(s.account.User, "Next-Pass-2")
	s.account.Password = "Next-Pass-2"
	made := s.apply()
	if last := made.Findings[len(made.Findings)-1]; last.Check != "not-checked" || !strings.Contains(last.Message, providerSet+" were not") {
		t.Errorf("it does not say that it has not seen the new pods: %v", made.Findings)
	}
	equal(t, made.Changes, []phases.ClusterChange{
		{Action: "update", Subject: providerLogin, Diff: "the password for 127.0.0.1 changes\n"},
		{Action: "restart", Subject: providerSet},
	})
	equal(t, s.password(), "Next-Pass-2")
	left, err := s.client.Read(t.Context(), kube.Pods)
	s.must(err)
	if len(left.Pods) != 1 || left.Pods[0].Name != "other" {
		t.Errorf("the pods that are left: %v", left.Pods)
	}
}

func TestOn129TheProviderWithoutAnImageIsReplacedByOneWithASHA1Thumbprint(t *testing.T) {
	s := newStandInSite(t)
	s.release, s.extra = "v1.29.4", "images: {cloud-provider-vsphere: registry.k8s.io/cloud-pv-vsphere/cloud-provider-vsphere:v1.29.2}"
	s.apply()
	s.extra = ""
	s.apply()
	config, _, err := s.client.GetConfigMap(t.Context(), "kube-system", "vsphere-cloud-config")
	s.must(err)
	if text := config.Data["vsphere.conf"]; !regexp.MustCompile(`thumbprint: ([0-9A-F]{2}:){19}[0-9A-F]{2}\n`).MatchString(text) {
		t.Errorf("vsphere.conf is:\n%s", text)
	}
}

func TestAPoolsLabelsAndTaintsComeAndGo(t *testing.T) {
	s := newStandInSite(t)
	expect := func(labels map[string]string, taints ...corev1.Taint) {
		t.Helper()
		node, err := s.client.CoreV1().Nodes().Get(t.Context(), "w-1", metav1.GetOptions{})
		s.must(err)
		equal(t, node.Labels, labels)
		equal(t, node.Spec.Taints, taints)
	}
	s.workers = "labels: {tier: gold}, taints: [{key: dedicated, value: batch, effect: NoSchedule}]"
	s.apply()
	expect(map[string]string{"team": "blue", "tier": "gold"}, corev1.Taint{Key: "dedicated", Value: "batch", Effect: "NoSchedule"})
	s.workers = ""
	want := phases.ClusterChange{Action: "update", Subject: "Node w-1", Diff: "-label tier=gold\n-taint dedicated=batch:NoSchedule\n"}
	equal(t, s.apply().Changes[0], want)
	expect(map[string]string{"team": "blue"})
}

func TestAnAddonThatIsTurnedOffIsPrunedButItsNamespaceStays(t *testing.T) {
	s := newStandInSite(t)
	s.extra = "csi: {clusterID: prod}"
	s.apply()
	s.extra = ""
	s.server.Put(t, `{apiVersion: v1, kind: PersistentVolume, metadata: {name: data},
  spec: {csi: {driver: csi.vsphere.vmware.com, volumeHandle: disk-1}}}`)
	s.refused("csi-in-use")

	s.must(s.client.CoreV1().PersistentVolumes().Delete(t.Context(), "data", metav1.DeleteOptions{}))
	writes := s.apply().writes
	for path, want := range map[string]bool{
		"/apis/apps/v1/namespaces/vmware-system-csi/deployments/vsphere-csi-controller":    true,
		"/api/v1/namespaces/vmware-system-csi/secrets/vsphere-config-secret":               true,
		"/api/v1/namespaces/vmware-system-csi":                                             false,
		"/apis/apps/v1/namespaces/kube-system/daemonsets/vsphere-cloud-controller-manager": false,
	} {
		if got := slices.Contains(writes, "DELETE "+path); got != want {
			t.Errorf("%s is deleted: %t, want %t", path, got, want)
		}
	}
}

func TestARefusedRunWritesNothing(t *testing.T) {
	s := newStandInSite(t)
	s.server.Put(t, kubeadmConfigOf("staging"))
	s.refused("wrong-cluster")
	s.server.Put(t, kubeadmConfigOf("prod"))

	s.server.SetVersion("v1.33.4")
	s.refused("version-skew")
	s.server.SetVersion("v1.34.3")

	s.server.Put(t, `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: by-hand, namespace: kube-system},
  spec: {template: {spec: {containers: [{name: main, image: "mirror.example/cloud-provider-vsphere:v1.34.0"}]}}}}`)
	s.refused("addon-not-ours")
}

func TestARunStopsOnceAnotherHasWrittenTheRecord(t *testing.T) {
	s := newStandInSite(t)
	s.server.Intercept(func(r *http.Request) error {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/secrets") {
			s.server.Put(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: installed, namespace: kubeadm-vsphere}}")
		}
		return nil
	})
	o := s.run(false)
	equal(t, diag.Fix(o.err), "let the other one end, then run this again")
	equal(t, o.writes[len(o.writes)-1], "POST /api/v1/namespaces/kubeadm-vsphere/secrets")
}

func TestAnAccountThatMayNotReadIsToldWhatItNeeds(t *testing.T) {
	s := newStandInSite(t)
	s.server.Intercept(func(r *http.Request) error {
		if r.URL.Path == "/api/v1/pods" {
			return apierrors.NewForbidden(corev1.Resource("pods"), "", errors.New("no role allows it"))
		}
		return nil
	})
	o := s.run(false)
	equal(t, fmt.Sprint(o.err), "this account may not list pods")
	equal(t, diag.Fix(o.err), "use a kubeconfig with the rights of a cluster administrator")
	equal(t, o.writes, nil)
}
