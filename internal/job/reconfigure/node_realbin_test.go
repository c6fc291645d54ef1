//go:build realbin

package reconfigure

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/applied"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/nodetest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod/staticpodtest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

// site is a control plane whose files the real kubeadm has made. The container runtime and the API server are stand-ins.
type site struct {
	*Node
	*hosttest.Machine
	t       *testing.T
	release string
	api     *apistandin.Server
}

// Output runs the real kubeadm.
func (s *site) Output(ctx context.Context, command change.Command) (string, error) {
	if command.Name != "kubeadm" {
		return s.Machine.Output(ctx, command)
	}
	cmd := exec.CommandContext(ctx, testbin.Path(s.t, s.release, "kubeadm"), command.Args...)
	var stderr strings.Builder
	cmd.Env, cmd.Stderr = command.Env, &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, stderr.String())
	}
	return string(output), err
}

// noProbes keeps the trial from calling the node's address, where nothing runs.
func noProbes(component string) string {
	return `{patch: "{apiVersion: v1, kind: Pod, metadata: {name: ` + component + `, namespace: kube-system}, spec: {containers: [{name: ` +
		component + `, livenessProbe: null, readinessProbe: null, startupProbe: null}]}}"}, `
}

// render gives the node the files of a cluster.yaml with those further keys and patches.
func (s *site) render(keys, patches string) *bootstrap.Plan {
	for _, component := range restartOrder {
		patches = noProbes(string(component)) + patches
	}
	cluster, err := bootstrap.Parse("cluster.yaml", []byte(`
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: dual
kubernetesVersion: `+s.release+`
vcenters: [{server: vc.example.com, folders: [/dc1/vm/prod], insecure: true}]
controlPlane: {endpoint: 192.0.2.100}
pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}]
patches: [`+patches+"]\n"+keys))
	must(s.t, err)
	plan := nodetest.DualStack(s.t, func(example *bootstrap.Cluster) {
		example.KubernetesVersion, example.ClusterConfiguration = cluster.KubernetesVersion, cluster.ClusterConfiguration
		example.Patches, example.ImageRepository = cluster.Patches, cluster.ImageRepository
	})
	built, err := bundle.Build(plan)
	must(s.t, err)
	s.Cluster = plan.Cluster
	s.Local.Node, _ = plan.Node("cp-1")
	s.Files, err = built.Node("cp-1")
	must(s.t, err)
	return plan
}

// newSite sets the node up as init does, and so with no record but its folder.
func newSite(t *testing.T, release, keys, patches string) *site {
	s := &site{Node: &Node{Local: &node.Local{Progress: term.NewProgress(nil)}}, t: t, release: release}
	s.Host, s.Machine, _ = nodetest.FreshVM(t, s.render(keys, patches), "cp-1")
	s.Host.Machine = s
	hosttest.Write(t, s.Host, map[string]string{"/run/.keep": "", "/usr/bin/kubeadm-vsphere": ""})
	s.Programs["kubeadm-vsphere"] = nodetest.Printing("control-plane rollback")
	runtime := staticpodtest.New(t, s.Host)
	runtime.Crash = func(pod *corev1.Pod) string {
		if slices.Contains(pod.Spec.Containers[0].Command, "--event-ttl=bad") {
			return "Error: invalid duration"
		}
		return ""
	}
	s.Trial = staticpod.Trial{Host: s.Host, Node: "cp-1", Progress: s.Progress, Runtime: runtime, Settle: time.Nanosecond}
	_, err := node.WriteFiles(s.Host, s.Files)
	must(t, err)

	record, err := applied.Of(s.Files)
	must(t, err)
	config, err := record.ControlPlane.Config()
	must(t, err)
	noFlags := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{}}}}
	kubeadm, err := s.newGenerator(t.Context(), &controlplane.Manifest{Pod: noFlags})
	must(t, err)
	made, err := kubeadm.manifests(t.Context(), config, record.ControlPlane.Patches)
	must(t, err)
	for component, text := range made {
		hosttest.Write(t, s.Host, map[string]string{component.Path(): string(text)})
	}
	s.makeCertificates(kubeadm, config)

	s.api = apistandin.Start(t, configMap("kubeadm-config", "ClusterConfiguration", record.ControlPlane.ClusterConfiguration),
		configMap(KubeProxy, proxyConfigKey, record.ControlPlane.KubeProxyConfiguration),
		"{apiVersion: v1, kind: Node, metadata: {name: cp-1}}")
	s.Client, err = kube.ForConfig(s.api.Config)
	must(t, err)
	s.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, network, strings.TrimPrefix(s.api.URL, "https://"))
	}
	return s
}

func (s *site) makeCertificates(kubeadm *generator, config *controlplane.Config) {
	pki := filepath.Join(s.Host.Root, "/etc/kubernetes/pki")
	must(s.t, kubeadm.inScratch(func(scratch scratch) error {
		config, err := config.ForCertificate(config.SANs(), pki)
		must(s.t, err)
		must(s.t, scratch.writeConfig(config, nil))
		for _, name := range []string{"ca", "apiserver"} {
			_, err := scratch.phase(s.t.Context(), "certs", name, "--config", scratch.configFile())
			must(s.t, err)
		}
		return nil
	}))
}

func (s *site) expect(changes, findings string) *Plan {
	s.t.Helper()
	plan, err := s.Compare(s.t.Context())
	must(s.t, err)
	if got := describeChanges(plan.AllChanges()); got != changes {
		s.t.Errorf("the changes are\n%s\nwant\n%s", got, changes)
	}
	if all := slices.Concat(plan.Findings, plan.Cluster.Findings); describeFindings(all) != findings {
		s.t.Errorf("the findings are %v, want %s", all, findings)
	}
	return plan
}

// apply leaves out the wait for mirror pods, which no kubelet makes here.
func (s *site) apply(plan *Plan) error {
	must(s.t, s.note(s.t.Context(), plan, func(*applied.Cluster) {}))
	if err := s.try(s.t.Context(), plan); err != nil {
		return err
	}
	return s.Store(s.t.Context(), plan)
}

func (s *site) edit(path, old, new string) {
	text, err := s.Host.ReadFile(path)
	must(s.t, err)
	if !strings.Contains(string(text), old) {
		s.t.Fatalf("%s lacks %q", path, old)
	}
	hosttest.Write(s.t, s.Host, map[string]string{path: strings.Replace(string(text), old, new, 1)})
}

func (s *site) state() map[string]string {
	state := hosttest.Files(s.t, s.Host, host.KubernetesDir)
	stored, _, err := s.Client.GetConfigMap(s.t.Context(), metav1.NamespaceSystem, "kubeadm-config")
	must(s.t, err)
	state["kubeadm-config"] = stored.Data["ClusterConfiguration"]
	return state
}

func settings(text string) string { return "clusterConfiguration: {" + text + "}" }

func TestSettingsComeAndGoOnEveryRelease(t *testing.T) {
	const resources = `{patch: "{apiVersion: v1, kind: Pod, metadata: {name: etcd, namespace: kube-system}, ` +
		`spec: {containers: [{name: etcd, resources: {requests: {cpu: 1}}}]}}"}`
	for _, release := range testbin.Versions()[2:] {
		t.Run(release, func(t *testing.T) {
			s := newSite(t, release, settings(flags("v=2")), "")
			s.expect("", "")
			// As on a control plane that has joined, and under a patch release other than kubeadm's own.
			s.edit(host.EtcdManifest, "- etcd\n", "- etcd\n    - --initial-cluster-state=existing\n")
			s.edit(host.APIServerManifest, ":v"+release, ":v1.30.99")
			s.expect("", "")

			s.render(settings(`apiServer: {extraArgs: [{name: authorization-mode, value: RBAC}], extraEnvs: [{name: A, value: b}],
				extraVolumes: [{name: log, hostPath: /log, mountPath: /log}]}, etcd: {local: {imageRepository: m.example}}`), resources)
			plan, err := s.Compare(t.Context())
			must(t, err)
			for _, want := range []string{
				"etcd: change image from registry.k8s.io/etcd:", "change resources.requests.cpu from 100m to 1", "remove --v=2",
				"change --authorization-mode from Node,RBAC to RBAC", "add the variable A=b", "add the volume log", "add the mount /log",
			} {
				if got := describeChanges(plan.Changes); !strings.Contains(got, want) {
					t.Errorf("%s lacks %q", got, want)
				}
			}
			must(t, s.apply(plan))
			if s.expect("", "").Unrecorded() || !strings.Contains(s.state()[host.APIServerManifest], ":v1.30.99") {
				t.Errorf("it is not recorded, or the release has changed: %s", s.state()[host.APIServerManifest])
			}

			s.render("", "")
			plan, err = s.Compare(t.Context())
			must(t, err)
			must(t, s.apply(plan))
			s.expect("", "")
			state := s.state()
			for _, gone := range []string{"m.example", "/log", "name: A", "mode=RBAC", "cpu: \"1\""} {
				if all := state[host.APIServerManifest] + state[host.EtcdManifest] + state["kubeadm-config"]; strings.Contains(all, gone) {
					t.Errorf("%s is still in\n%s", gone, all)
				}
			}
		})
	}
}

func TestABadValueLeavesNothingInKubeadmConfig(t *testing.T) {
	s := newSite(t, testbin.Latest, "", "")
	before := s.state()
	s.render(settings(flags("event-ttl=bad")), "")
	if err := s.apply(s.expect("kube-apiserver: add --event-ttl=bad", "")); err == nil || !strings.Contains(err.Error(), "invalid duration") {
		t.Errorf("got %v", err)
	}
	if diff := cmp.Diff(before, s.state()); diff != "" {
		t.Error(diff)
	}
	s.render("", "")
	s.expect("", "")
}

func TestAnAPIServerThatShutsItsAdministratorOutIsUndoneThoughTheEndpointAnswers(t *testing.T) {
	s := newSite(t, testbin.Latest, "", "")
	before, other := s.state(), apistandin.Start(t)
	s.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, network, strings.TrimPrefix(other.URL, "https://"))
	}
	s.render(settings(flags("etcd-prefix=/other")), "")
	err := s.apply(s.expect("kube-apiserver: add --etcd-prefix=/other", ""))
	if err == nil || !strings.Contains(err.Error(), "does not show its administrator this Node") {
		t.Errorf("got %v", err)
	}
	if diff := cmp.Diff(before, s.state()); diff != "" {
		t.Error(diff)
	}
}

func TestTheUsersOwnKeyFileIsAddedOnlyWhileItEncryptsNothing(t *testing.T) {
	const file, change = "/etc/kubernetes/pki/own.yaml", "kube-apiserver: add --encryption-provider-config=/etc/kubernetes/pki/own.yaml"
	s := newSite(t, testbin.Latest, "", "")
	s.render(settings(flags("encryption-provider-config="+file)), "")
	for providers, findings := range map[string]string{
		"{identity: {}}, {kms: {}}": "", "{kms: {}}, {identity: {}}": "change-unsupported --encryption-provider-config",
	} {
		hosttest.Write(t, s.Host, map[string]string{file: "resources: [{providers: [" + providers + "]}]"})
		s.expect(change, findings)
	}
}

func TestANewerKubeadmIsNotGivenAGateThatItHasDropped(t *testing.T) {
	s := newSite(t, "1.32.3", settings("featureGates: {EtcdLearnerMode: true}"), "")
	s.release = "1.33.4"
	s.render("", "")
	s.expect("", "")
}

func TestEditsByHandStayOrAreAnnounced(t *testing.T) {
	s := newSite(t, testbin.Latest, settings(flags("v=2", "event-ttl=2h")), "")
	s.edit(host.APIServerManifest, "--v=2\n", "--v=9\n    - --profiling=false\n")
	s.edit(host.APIServerManifest, "cpu: 250m", "cpu: 500m")
	s.render(settings(flags("v=2")), "")
	plan := s.expect("kube-apiserver: remove --event-ttl=2h, change --v from 9 to 2", "drift --v; drift --profiling; drift kube-apiserver")
	for i, lines := range []string{"value: \"9\"", "- name: profiling", "cpu: 500m"} {
		if !strings.Contains(plan.Findings[i].Fix, lines) {
			t.Errorf("%v lacks %q", plan.Findings[i], lines)
		}
	}
	must(t, s.apply(plan))
	s.expect("", "drift --profiling; drift kube-apiserver")
}

func TestNothingIsRemovedFromAControlPlaneThatOthersSetUp(t *testing.T) {
	s := newSite(t, testbin.Latest, settings(flags("v=2")), "")
	must(t, s.Host.Remove(host.NodeDir))
	must(t, s.Host.Remove(host.StateDir))
	s.render("", "")
	must(t, s.apply(s.expect("", "drift --v")))

	// The advice: name it, and then take it out.
	s.render(settings(flags("v=2")), "")
	must(t, s.apply(s.expect("", "")))
	s.render("", "")
	s.expect("kube-apiserver: remove --v=2", "")
}

func TestTheCertificateGainsAndLosesOnlyOurNames(t *testing.T) {
	s := newSite(t, testbin.Latest, settings("apiServer: {certSANs: [old.example, own.example, cp-1]}"), "")
	s.edit(host.InitConfig, "  - own.example\n", "")
	s.render(settings("apiServer: {certSANs: [new.example, '2001:DB8::0099']}"), "")
	plan := s.expect("certSANs: remove old.example, add new.example, add 2001:db8::99, remove cp-1", "drift own.example")
	files, _, err := plan.newCertificate(t.Context())
	must(t, err)
	certificates, err := certutil.ParseCertsPEM(files[1].Content)
	must(t, err)
	for name, wanted := range map[string]bool{
		"old.example": false, "new.example": true, "2001:db8::99": true, "own.example": true, "cp-1": true,
	} {
		if (certificates[0].VerifyHostname(name) == nil) != wanted {
			t.Errorf("%s: the names are %s", name, controlplane.SANsOf(certificates[0]))
		}
	}

	must(t, os.Remove(filepath.Join(s.Host.Root, "/etc/kubernetes/pki/ca.key")))
	s.expect(describeChanges(plan.AllChanges()), "change-unsupported certSANs; drift own.example")
}

func TestAPatchOfCoreDNSIsAppliedOnceAndTakenBack(t *testing.T) {
	const patch = `{target: {kind: Deployment, name: coredns},
		patch: "[{op: add, path: /spec/template/spec/containers/0/args/-, value: -quiet}]"}`
	s := newSite(t, testbin.Latest, "", "")
	s.api.Put(t, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: coredns, namespace: kube-system},
		spec: {replicas: 5, template: {spec: {containers: [
		{name: coredns, image: "registry.k8s.io/coredns/coredns:v1.12.1", args: [-conf, /etc/coredns/Corefile]}]}}}}`)
	for _, step := range []struct{ patch, change, want string }{
		{patch, "coredns: add -quiet=true", "5 [-conf /etc/coredns/Corefile -quiet]"},
		{"", "coredns: remove -quiet=true", "5 [-conf /etc/coredns/Corefile]"},
	} {
		s.render("", step.patch)
		plan := s.expect(step.change, "")
		must(t, s.apply(plan))
		must(t, s.ChangeAddons(t.Context(), plan))
		s.expect("", "")
		live, err := s.Client.AppsV1().Deployments(metav1.NamespaceSystem).Get(t.Context(), CoreDNS, metav1.GetOptions{})
		must(t, err)
		if got := fmt.Sprint(*live.Spec.Replicas, live.Spec.Template.Spec.Containers[0].Args); got != step.want {
			t.Errorf("CoreDNS has %s, want %s", got, step.want)
		}
	}
}
