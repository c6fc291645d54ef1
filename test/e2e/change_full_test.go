//go:build e2efull

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestThreeControlPlanesAreChangedInTurn(t *testing.T) {
	t.Parallel()
	f := newFleet(t, newRelease, "cp-1", "cp-2", "cp-3")
	s := steps{t}
	up := s.run("the cluster starts", func(t *testing.T) {
		fatalIf(t, f.converge(t, "up", "--yes").is(nil))
		f.useKubeconfig(t)
		f.expectNothingToDo(t)
	})
	s.run("a bad value is undone on the first, and the others are untouched", func(t *testing.T) {
		others := commandLine(t, f.Node(t, "cp-2"), "kube-apiserver") + fingerprint(t, f.Node(t, "cp-2")) + fingerprint(t, f.Node(t, "cp-3"))
		f.undoBadValue(t)
		if commandLine(t, f.Node(t, "cp-2"), "kube-apiserver")+fingerprint(t, f.Node(t, "cp-2"))+fingerprint(t, f.Node(t, "cp-3")) != others {
			t.Error("another control plane has changed")
		}
	}, up)
	added := s.run("the corrected flag is added, and some API server answers throughout", func(t *testing.T) {
		f.changeAll(t, true, goodValue)
	}, up)
	s.run("the flag is removed, and somebody else's stays", func(t *testing.T) {
		second := f.Node(t, "cp-2")
		second.Sh(t, `sed 's/^    - kube-apiserver$/&\n    - --profiling=false/' `+apiServerManifest+` >/tmp/edited`)
		second.Run(t, "mv", "/tmp/edited", apiServerManifest)
		lab.Eventually(t, "doctor sees the edit in a ready pod", func() error {
			return f.ask(t, "doctor").is(nil, "is false in "+apiServerManifest+" on cp-2")
		})
		f.Kubectl(t, "-n", "kube-system", "wait", "pod/kube-apiserver-cp-2", "--for=condition=Ready", "--timeout=5m")
		errorIf(t, f.converge(t, "plan", "--exit-code").is(nil, `"drift"`, `- name: profiling`))
		f.changeAll(t, false, noValue)
		if got := commandLine(t, second, "kube-apiserver"); !strings.Contains(got, "--profiling=false") {
			t.Errorf("the API server of cp-2 runs as %s", got)
		}
	}, added)
}

// changeAll runs up while the workstation asks the three API servers, once a second.
func (f *fleet) changeAll(t *testing.T, hasFlag bool, edit string) {
	var servers []string
	for _, node := range f.Nodes() {
		const read = "kubectl --server https://%s:6443 --request-timeout 10s get namespace default >/dev/null 2>&1"
		servers = append(servers, fmt.Sprintf(read, node.IP))
	}
	asking := f.Workstation.Start(t, "bash", "-c", "while sleep 1; do "+strings.Join(servers, " || ")+" && echo served || echo unserved; done")
	f.edit(t, edit)
	f.up(t, "control-plane update kube-apiserver")
	asking.Kill()
	t.Logf("%d requests were made", strings.Count(asking.Output(), "\n"))
	if answers := asking.Output(); strings.Contains(answers, "unserved") || !strings.Contains(answers, "served") {
		t.Errorf("no API server answered %d times", strings.Count(answers, "unserved"))
	}
	for _, node := range f.Nodes() {
		if got := commandLine(t, node, "kube-apiserver"); strings.Contains(got, "--event-ttl=2h") != hasFlag {
			t.Errorf("the API server of %s runs as %s", node.Name, got)
		}
	}
	if got := f.kubeadmConfig(t); strings.Contains(got, "event-ttl") != hasFlag {
		t.Errorf("kubeadm-config is %s", got)
	}
	f.expectNothingToDo(t)
	f.expectUnlocked(t)
}

func TestEveryKindOfSettingReachesAControlPlaneAndItsUpgrade(t *testing.T) {
	t.Parallel()
	f := newFleet(t, oldRelease, "cp-1")
	s := steps{t}
	up := s.run("the cluster starts", func(t *testing.T) {
		f.up(t, "host prepare cp-1", "node init cp-1")
		f.useKubeconfig(t)
	})
	s.run("a change in which the node loses power is undone at its boot", f.cutChange, up)
	s.run("a setting with which kube-proxy does not start is undone", f.undoBadProxy, up)
	changed := s.run("files, variables, patches and a mirror take effect", f.changeEverything, up)
	s.run("an upgrade with a bad value leaves nothing behind, and the corrected one carries its changes", f.upgradeWithChanges, changed)
}

func (f *fleet) cutChange(t *testing.T) {
	before := f.controlPlaneState(t)
	f.edit(t, badValue)
	defer f.edit(t, "clusterConfiguration: {apiServer: null}")
	run := f.startChange(t, "--event-ttl")
	f.Node(t, "cp-1").PowerOff(t)
	run.Kill()
	f.Node(t, "cp-1").PowerOn(t)
	f.expectUndoneByTheNode(t, before)
}

func (f *fleet) undoBadProxy(t *testing.T) {
	config := func() string {
		return f.Kubectl(t, "-n", "kube-system", "get", "configmap", "kube-proxy", "-o", "jsonpath={.data}")
	}
	before := config()
	f.edit(t, "kubeProxy: {nodePortAddresses: [no-subnet]}")
	c := f.converge(t, "up", "--yes")
	if c.ExitCode != 3 || !strings.Contains(c.Stdout, "must be a valid CIDR") || !strings.Contains(c.Stdout, "the change is undone") {
		t.Error(c.Result)
	}
	f.edit(t, "kubeProxy: {nodePortAddresses: null}")
	if config() != before {
		t.Errorf("kube-proxy's ConfigMap is %s", config())
	}
	f.expectNothingToDo(t)
	f.expectUnlocked(t)
}

const everything = `
imageRepository: registry.lab.test/mirror
controlPlane: {files: [audit.yaml]}
clusterConfiguration:
  apiServer:
    extraArgs:
      - {name: audit-policy-file, value: /etc/kubernetes/vsphere/files/audit.yaml}
      - {name: audit-log-path, value: /var/log/audit/log}
    extraVolumes: [{name: audit, hostPath: /var/log/kubernetes, mountPath: /var/log/audit, pathType: DirectoryOrCreate}]
  etcd: {local: {extraEnvs: [{name: GOGC, value: "90"}]}}
patches:
  - patch: |
      {apiVersion: v1, kind: Pod, metadata: {name: kube-scheduler, namespace: kube-system},
       spec: {containers: [{name: kube-scheduler, resources: {requests: {cpu: 150m}}}]}}
  - patch: |
      {apiVersion: apps/v1, kind: Deployment, metadata: {name: coredns, namespace: kube-system}, spec: {replicas: 1}}
`

func (f *fleet) writeAuditPolicy(t *testing.T, resource string) {
	f.Workstation.WriteFile(t, "audit.yaml",
		"apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, resources: [{resources: ["+resource+"]}]}]\n")
}

func (f *fleet) expectAudited(t *testing.T, resource string) {
	t.Helper()
	f.Kubectl(t, "get", resource)
	lab.Eventually(t, "the request is audited", func() error {
		if !strings.Contains(f.Node(t, "cp-1").ReadFile(t, "/var/log/kubernetes/log"), "/namespaces/default/"+resource) {
			return fmt.Errorf("no line names %s", resource)
		}
		return nil
	})
}

func (f *fleet) changeEverything(t *testing.T) {
	f.writeAuditPolicy(t, "limitranges")
	f.edit(t, everything)
	c := f.converge(t, "up", "--yes")
	fatalIf(t, c.is(nil))
	t.Log(c.Stdout)
	f.expectAudited(t, "limitranges")
	expectField(t, f.Lab, "pod/etcd-cp-1", `{..env[?(@.name=="GOGC")].value}`, "90")
	expectField(t, f.Lab, "pod/kube-scheduler-cp-1", "{.spec..requests.cpu}", "150m")
	expectField(t, f.Lab, "deployment/coredns", "{.spec.replicas}", "1")
	for _, selector := range []string{"tier=control-plane", "k8s-app=kube-proxy", "k8s-app=kube-dns"} {
		const images = `jsonpath={range .items[?(@.status.containerStatuses[0].ready==true)]}{.spec.containers[0].image} {end}`
		lab.Eventually(t, selector+" runs from the mirror", func() error {
			got := f.Kubectl(t, "-n", "kube-system", "get", "pods", "-l", selector, "-o", images)
			if got == "" || strings.Count(got, "registry.lab.test/mirror/") != len(strings.Fields(got)) {
				return fmt.Errorf("the images are %s", got)
			}
			return nil
		})
	}
	f.expectNothingToDo(t)

	f.writeAuditPolicy(t, "podtemplates")
	f.up(t, "control-plane update kube-apiserver")
	f.expectAudited(t, "podtemplates")
	f.expectNothingToDo(t)
}

func (f *fleet) upgradeWithChanges(t *testing.T) {
	before := f.controlPlaneState(t)
	f.release = newRelease
	f.edit(t, badValue, "controlPlane: {files: null}", "clusterConfiguration: {apiServer: {extraVolumes: null}}")
	c := f.converge(t, "up", "--yes")
	if c.ExitCode != 3 || !strings.Contains(c.Stdout, "invalid argument") || !strings.Contains(c.Stdout, "remove --audit-log-path") {
		t.Error(c.Result)
	}
	if f.controlPlaneState(t) != before || f.Node(t, "cp-1").Exists(t, "/var/lib/kubeadm-vsphere/upgrade.json") {
		t.Error("something is left of the failed upgrade")
	}
	f.expectUnlocked(t)

	f.edit(t, goodValue)
	fatalIf(t, f.converge(t, "up", "--yes").is(nil))
	f.expectReady(t, "cp-1")
	if got := commandLine(t, f.Node(t, "cp-1"), "kube-apiserver"); !strings.Contains(got, "--event-ttl=2h") || strings.Contains(got, "audit") {
		t.Errorf("the API server runs as %s", got)
	}
	f.expectNothingToDo(t)
}
