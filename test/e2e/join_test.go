package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// growth is a cluster that is built the hard way: by killed runs, under proxy variables, with two IP families, on the oldest kubeadm.
type growth struct {
	*lab.Lab
	cp1, cp2, w1 *lab.Node
}

const (
	growthVersion = "1.31.4"
	virtualIP     = "192.0.2.100"
	growthConfig  = `
controlPlane: {endpoint: ` + virtualIP + `, kubeVIP: true}
recoverWatch: true
network:
  nodeSubnets: [192.0.2.0/24, "2001:db8::/64"]
  podSubnets: [10.244.0.0/16, "fd00:10:244::/56"]
  serviceSubnets: [10.96.0.0/12, "fd00:10:96::/112"]`
	kubeVIPPod = "/etc/kubernetes/manifests/kube-vip.yaml"
)

func TestAClusterGrowsDespiteKilledRuns(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	g := growth{Lab: l,
		cp1: bootWithIPv6(t, l, lab.NodeSpec{Name: "cp-1", Version: growthVersion, NoCNI: true}),
		cp2: bootWithIPv6(t, l, lab.NodeSpec{Name: "cp-2", Version: growthVersion}),
		w1:  bootWithIPv6(t, l, lab.NodeSpec{Name: "w-1", Version: growthVersion}),
	}
	l.Workstation.WriteFile(t, "cluster.yaml", l.ClusterYAML(t, growthVersion, growthConfig))
	l.Workstation.Run(t, "kubeadm-vsphere", "render", "--out", "bundle")

	s := steps{t}
	cluster := s.run("init resumes, names a wrong password, and succeeds without a CNI", g.initTheHardWay)
	s.run("init refuses an endpoint that serves a cluster", g.secondInit, cluster)
	s.run("prepare and plain kubeadm join", g.prepareAndPlainJoin, cluster)
	joined := s.run("a join killed after each phase finishes on a second run", g.killedJoins, cluster)
	s.run("a new VM cannot take the name of a Node", g.replacedVM, joined)
	s.run("an unlisted VM is refused, and joins from cloud-init with openJoin", g.unlistedVM, cluster)
	s.run("a second control plane joins", g.secondControlPlane, cluster)
}

// bootWithIPv6 boots a node whose second NIC also has ipv6Of it.
func bootWithIPv6(t *testing.T, l *lab.Lab, spec lab.NodeSpec) *lab.Node {
	t.Helper()
	node := l.BootSpec(t, spec)
	node.Sh(t, "echo 1 >/proc/sys/net/ipv6/conf/default/forwarding; ip address add "+ipv6Of(node)+"/64 dev eth1 nodad")
	err := l.VCenter.UpdateVM(node.Path, func(vm *vcsim.VM) {
		vm.NICs = slices.Concat(vm.NICs[:1], vcsim.On("k8s", node.IP+"/24", ipv6Of(node)+"/64"))
	})
	if err != nil {
		t.Fatal(err)
	}
	return node
}

func ipv6Of(node *lab.Node) string { return strings.Replace(node.IP, "192.0.2.", "2001:db8::", 1) }

func (g growth) expectPlanned(t *testing.T, node *lab.Node) *corev1.Node {
	t.Helper()
	return expectOwnIdentity(t, g.Lab, node, node.IP, ipv6Of(node))
}

func killAt(t *testing.T, machine *lab.Machine, output string, args ...string) {
	t.Helper()
	run := machine.Start(t, append([]string{"kubeadm-vsphere"}, args...)...)
	run.WaitForOutput(t, output)
	run.Kill()
	// The lock lasts as long as any process of the run.
	machine.Run(t, "flock", "/var/lib/kubeadm-vsphere/lock", "true")
}

func (g growth) initTheHardWay(t *testing.T) {
	// The lab's stand-in for kube-vip does nothing, so the address is put on the NIC by hand.
	g.cp1.Run(t, "ip", "address", "add", virtualIP+"/32", "dev", "eth1")
	g.Workstation.CopyTo(t, g.cp1.Machine, "cluster.yaml")
	g.Workstation.CopyTo(t, g.cp1.Machine, "bundle")
	proxied := g.cp1.WithEnv("HTTPS_PROXY=http://127.0.0.1:9", "http_proxy=http://127.0.0.1:9", "NO_PROXY="+lab.VCenterName)
	withAccount := proxied.WithEnv(lab.Credentials()...)

	dry := runOnNode(t, withAccount, 0, "init", "--dry-run")
	if !strings.Contains(dry.log, "would run kubeadm init") || g.cp1.Exists(t, "/etc/kubernetes/vsphere") {
		t.Errorf("the dry run wrote files, or did not name kubeadm:\n%s", dry.log)
	}
	killAt(t, withAccount, "[wait-control-plane]", "init")
	if pod := g.cp1.ReadFile(t, kubeVIPPod); !strings.Contains(pod, "super-admin.conf") || !strings.Contains(pod, "eth1") {
		t.Errorf("during init, kube-vip's pod is:\n%s", pod)
	}
	// kubeadm rewrites this file in place, so a kill can leave it empty.
	g.cp1.WriteFile(t, "/etc/kubernetes/kubelet.conf", "")
	killAt(t, withAccount, "[kubelet-finalize] Updating", "init")

	mistyped := withAccount.WithEnv("VSPHERE_PASSWORD=mistyped")
	runOnNode(t, mistyped, 0, "init", "--bundle", "bundle", "--skip-phases", "verify")
	g.Connect(t, g.cp1)
	t.Run("verify names the rejected login", func(t *testing.T) {
		lab.Eventually(t, "verify fails with its cause", func() error {
			result := mistyped.Try(t, "kubeadm-vsphere", "init", "phase", "verify", "--bundle", "bundle", "--timeout", "5s")
			named := strings.Contains(result.Stdout, "node-uninitialized") && strings.Contains(result.Stdout, "apply --secrets-only")
			if result.ExitCode != 1 || !named {
				return errors.New(result.String())
			}
			return nil
		})
	})

	if outcome := runOnNode(t, withAccount, 0, "init"); !outcome.Verified || !outcome.has("no-pod-network") {
		t.Errorf("without a CNI: %+v", outcome)
	}
	g.expectPlanned(t, g.cp1)
	if pod := g.cp1.ReadFile(t, kubeVIPPod); strings.Contains(pod, "super-admin.conf") {
		t.Errorf("after init, kube-vip's pod is:\n%s", pod)
	}
	workloads := g.Kubectl(t, "-n", "kube-system", "get", "daemonset/kube-proxy", "deployment/coredns", "-o", "yaml")
	workloads += g.cp1.Sh(t, "cat /etc/kubernetes/manifests/*")
	if strings.Contains(workloads, "127.0.0.1:9\n") {
		t.Errorf("the shell's proxy has leaked:\n%s", workloads)
	}
	g.cp1.InstallCNI(t)
}

func (g growth) secondInit(t *testing.T) {
	g.Workstation.CopyTo(t, g.cp2.Machine, "bundle")
	outcome := runOnNode(t, g.cp2.WithEnv(lab.Credentials()...), 1, "init", "--bundle", "bundle")
	if !outcome.has("cluster-exists") || g.cp2.Exists(t, "/etc/kubernetes/vsphere") {
		t.Errorf("%+v", outcome)
	}
}

type joinTicket struct {
	Command, Endpoint, Token, CertificateKey string
	CACertHashes                             []string
}

// args is the printed command's arguments, after the word join.
func (j joinTicket) args(command string, more ...string) []string {
	return slices.Concat([]string{command}, strings.Fields(strings.ReplaceAll(j.Command, "'", ""))[2:], more)
}

func newTicket(t *testing.T, machine *lab.Machine, flags ...string) (ticket joinTicket) {
	t.Helper()
	printed := machine.Run(t, append([]string{"kubeadm-vsphere", "token", "-o", "json"}, flags...)...)
	if err := json.Unmarshal([]byte(printed), &ticket); err != nil {
		t.Fatal(err)
	}
	return ticket
}

// expectNoTraceOf searches a log and a node's files. It plants the secret in one file, so that a search that finds nothing fails too.
func expectNoTraceOf(t *testing.T, node *lab.Node, log, secret string) {
	t.Helper()
	if strings.Contains(log, secret) {
		t.Errorf("a secret is in this log:\n%s", log)
	}
	const planted = "/tmp/planted-secret"
	node.WriteFile(t, planted, "before "+secret+" after")
	defer node.Run(t, "rm", planted)

	grep := []string{"grep", "-rlF", "-D", "skip", "--", secret, "/etc/kubernetes", "/var/log", "/tmp"}
	for _, path := range []string{"/var/lib/kubeadm-vsphere", "/run/kubeadm-vsphere", "/run/join-token"} {
		if node.Exists(t, path) {
			grep = append(grep, path)
		}
	}
	search := node.Try(t, grep...)
	if search.ExitCode == 2 {
		search = node.Try(t, grep...) // a pod's log may have gone during the search
	}
	if search.ExitCode != 0 || search.Stdout != planted+"\n" {
		t.Errorf("the secret should be in %s and in no other file: %s", planted, search)
	}
}

func (g growth) prepareAndPlainJoin(t *testing.T) {
	ticket := newTicket(t, g.Workstation)
	g.Workstation.CopyTo(t, g.w1.Machine, "bundle")
	outcome := runOnNode(t, g.w1.Machine, 0, ticket.args("prepare", "--bundle", "bundle")...)
	if !strings.HasPrefix(outcome.Command, "kubeadm join ") {
		t.Fatalf("prepare prints %q", outcome.Command)
	}
	g.w1.Sh(t, outcome.Command)
	g.WaitUntilReady(t, "w-1")
	if after := runOnNode(t, g.w1.Machine, 0, "join", "--bundle", "bundle"); after.Changed || !after.Verified {
		t.Errorf("join finds work left: %+v", after)
	}
	g.expectPlanned(t, g.w1)
	expectNoTraceOf(t, g.w1, outcome.log+outcome.Command, ticket.Token)
}

func (g growth) killedJoins(t *testing.T) {
	ticket := newTicket(t, g.Workstation)
	for _, moment := range []string{
		"[identify] done", "[preflight] done", "[write] done",
		"[kubelet-start] Starting the kubelet", "Waiting for the kubelet to perform the TLS Bootstrap",
		"[kubeadm] done", "[services] done",
	} {
		t.Run(moment, func(t *testing.T) {
			g.w1.Sh(t, "kubeadm reset --force; rm -rf /etc/kubernetes/vsphere")
			g.Kubectl(t, "delete", "node", "w-1", "--ignore-not-found")

			killAt(t, g.w1.Machine, moment, ticket.args("join")...)
			outcome := runOnNode(t, g.w1.Machine, 0, ticket.args("join")...)
			if object := g.expectPlanned(t, g.w1); object.Annotations["kubeadm.alpha.kubernetes.io/cri-socket"] == "" {
				t.Error("the Node lacks the annotation that kubeadm upgrade reads")
			}
			expectNoTraceOf(t, g.w1, outcome.log, ticket.Token)
		})
	}
	g.Kubectl(t, "get", "node", "w-1") // the next step needs it
}

func (g growth) replacedVM(t *testing.T) {
	// A VM that is off keeps its Node, which kubeadm would hand to a newcomer.
	old := g.w1.ProviderID()
	g.w1.PowerOff(t)
	twin := bootWithIPv6(t, g.Lab, lab.NodeSpec{Name: "w-twin", Version: growthVersion, NoNamesakes: true})
	defer twin.Destroy(t)
	twin.WriteFile(t, "cluster.yaml", g.ClusterYAML(t, growthVersion, growthConfig, `
pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}, {name: workers, vms: [w-twin]}]
nodes: [{vm: w-twin, name: w-1}]`))

	outcome := runOnNode(t, twin.WithEnv(lab.Credentials()...), 1, newTicket(t, g.Workstation).args("join", "--config", "cluster.yaml")...)
	if !outcome.has("node-name-taken") || !strings.Contains(fmt.Sprint(outcome.Findings), old) || twin.Exists(t, "/etc/kubernetes/vsphere") {
		t.Errorf("%+v", outcome)
	}
	g.w1.Destroy(t)
	g.Kubectl(t, "delete", "node", "w-1", "--ignore-not-found")
}

func (g growth) unlistedVM(t *testing.T) {
	ticket := newTicket(t, g.Workstation)
	stranger := bootWithIPv6(t, g.Lab, lab.NodeSpec{Name: "stranger", Version: growthVersion, Folder: "/dc1/vm/elsewhere", NoNamesakes: true})
	if outcome := runOnNode(t, stranger.Machine, 1, ticket.args("join", "--pool", "workers")...); !outcome.has("vm-unknown") {
		t.Errorf("%+v", outcome)
	}

	g.Workstation.WriteFile(t, "cluster.yaml", g.ClusterYAML(t, growthVersion, growthConfig, "openJoin: true"))
	g.Workstation.Run(t, "kubeadm-vsphere", "apply", "--yes")
	blanks := strings.NewReplacer("ENDPOINT", ticket.Endpoint, "TOKEN", ticket.Token, "CA_CERT_HASH", ticket.CACertHashes[0])
	log := standInForCloudInit(t, stranger, blanks)
	g.expectPlanned(t, stranger)
	expectNoTraceOf(t, stranger, log, ticket.Token)
}

// standInForCloudInit carries out the two modules that examples/cloud-init.yaml uses.
func standInForCloudInit(t *testing.T, node *lab.Node, blanks *strings.Replacer) (log string) {
	t.Helper()
	example, err := os.ReadFile("../../examples/cloud-init.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var userData struct {
		Files    []struct{ Path, Permissions, Content string } `json:"write_files"`
		Commands [][]string                                    `json:"runcmd"`
	}
	if err := yaml.UnmarshalStrict([]byte(blanks.Replace(string(example))), &userData); err != nil {
		t.Fatal(err)
	}
	for _, file := range userData.Files {
		node.WriteFile(t, file.Path, file.Content)
		node.Run(t, "chmod", file.Permissions, file.Path)
	}
	for _, command := range userData.Commands {
		result := node.Try(t, command...)
		log += result.Output()
		if result.ExitCode != 0 {
			t.Fatal(result)
		}
	}
	return log
}

func (g growth) secondControlPlane(t *testing.T) {
	ticket := newTicket(t, g.cp1.Machine, "--control-plane")
	expectNoTraceOf(t, g.cp1, "", ticket.CertificateKey)
	args := []string{"join", ticket.Endpoint, "--control-plane", "--discovery-token-ca-cert-hash", ticket.CACertHashes[0]}
	cp2 := g.cp2.WithEnv("KUBEADM_VSPHERE_TOKEN="+ticket.Token, "KUBEADM_VSPHERE_CERTIFICATE_KEY="+ticket.CertificateKey)

	killAt(t, cp2, "[etcd] Announced new etcd member", args...)
	outcome := runOnNode(t, cp2, 0, args...)
	if _, labelled := g.expectPlanned(t, g.cp2).Labels["node-role.kubernetes.io/control-plane"]; !labelled {
		t.Error("cp-2 is not marked as a control plane")
	}
	expectNoTraceOf(t, g.cp2, outcome.log, ticket.Token)
	expectNoTraceOf(t, g.cp2, outcome.log, ticket.CertificateKey)

	if pod := g.cp2.ReadFile(t, kubeVIPPod); strings.Contains(pod, "super-admin.conf") || !strings.Contains(pod, "eth1") {
		t.Errorf("kube-vip's pod is:\n%s", pod)
	}
	for _, node := range []*lab.Node{g.cp1, g.cp2} {
		node.Run(t, "systemctl", "is-enabled", "kubeadm-vsphere-recover")
	}
	members := g.cp2.Run(t, "curl", "-sSf", "-X", "POST", "-d", "{}",
		"--cacert", "/etc/kubernetes/pki/etcd/ca.crt", "--cert", "/etc/kubernetes/pki/etcd/peer.crt",
		"--key", "/etc/kubernetes/pki/etcd/peer.key", "https://127.0.0.1:2379/v3/cluster/member/list")
	if !strings.Contains(members, g.cp1.IP+":2380") || !strings.Contains(members, g.cp2.IP+":2380") || strings.Contains(members, "isLearner") {
		t.Errorf("etcd should have two voting members, on the node IPs: %s", members)
	}
	lab.Eventually(t, "cp-2's own API server is ready", func() error {
		server := "--server=https://" + g.cp2.IP + ":6443"
		if ready := g.cp2.Try(t, "kubectl", "--kubeconfig=/etc/kubernetes/admin.conf", server, "get", "--raw=/readyz"); ready.ExitCode != 0 {
			return errors.New(ready.String())
		}
		return nil
	})
}
