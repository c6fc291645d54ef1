package podtraffic_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/podtraffic"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/probe"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
)

func node(name string, number int, ready string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s}, status: {addresses: [{type: InternalIP, address: 192.0.2.%d}],
  conditions: [{type: Ready, status: "%s", message: NetworkPluginNotReady}]}}`, name, number, ready)
}

func dnsPod(name, node, ip, ready string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: kube-system, labels: {k8s-app: kube-dns}},
  spec: {nodeName: %s, containers: [{name: coredns}]}, status: {podIPs: [{ip: %s}], conditions: [{type: Ready, status: "%s"}]}}`,
		name, node, ip, ready)
}

func policy(ingress string) string {
	return `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: fence, namespace: kube-system},
  spec: {podSelector: {}, policyTypes: [Ingress], ingress: [` + ingress + `]}}`
}

const (
	deployment      = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: coredns, namespace: kube-system, labels: {k8s-app: kube-dns}}}"
	crashingFlannel = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: flannel, namespace: flannel-system},
  spec: {selector: {matchLabels: {app: f}}, template: {spec: {containers: [{name: flanneld, args: [--kube-subnet-mgr]}]}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: f, namespace: flannel-system, labels: {app: f}}, spec: {nodeName: w-1}}`
)

var (
	nodes  = []string{node("cp-1", 11, "True"), node("w-1", 21, "True"), node("w-2", 22, "True")}
	spread = slices.Concat(nodes, []string{dnsPod("a", "cp-1", "10.244.0.2", "True"), dnsPod("b", "w-1", "10.244.1.2", "True")})

	connects  = probe.Result{TCP: probe.Connected}
	onlyPings = probe.Result{TCP: probe.TimedOut, Ping: probe.Answered}
	silent    = probe.Result{TCP: probe.TimedOut, Ping: probe.Unanswered}
)

// scenario has a stand-in for the network, in which every pod answers in one way and every node in another.
type scenario struct {
	objects     []string
	from        []string
	network     bootstrap.Network
	pods, hosts probe.Result
	// during runs in each probe, and its error is that probe's.
	during func(server *apistandin.Server, from string) error
}

// run returns the findings, and each probe as FROM>TARGET.
func (s scenario) run(t *testing.T) (findings bootstrap.Findings, probes []string) {
	server := apistandin.Start(t, s.objects...)
	client, err := kube.ForConfig(server.Config)
	if err != nil {
		t.Fatal(err)
	}
	if s.from == nil {
		s.from = []string{"cp-1", "w-1", "w-2"}
	}
	var mutex sync.Mutex
	check := podtraffic.Check{
		Client: client, Cluster: &bootstrap.Cluster{Network: s.network}, Nodes: s.from,
		Limits: podtraffic.Limits{Ready: time.Millisecond, Grace: time.Millisecond},
	}
	check.Probe = func(_ context.Context, from string, targets []netip.AddrPort, _ time.Duration) (results []probe.Result, err error) {
		mutex.Lock()
		defer mutex.Unlock()
		for _, target := range targets {
			result := s.pods
			if target.Port() == 10250 {
				result = s.hosts
			}
			result.Target = target
			results, probes = append(results, result), append(probes, from+">"+target.String())
		}
		if s.during != nil {
			err = s.during(server, from)
		}
		return results, err
	}
	if findings, err = check.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	slices.Sort(probes)
	return findings, probes
}

func TestEveryNodeProbesEachAddressOfPodsOnOtherNodes(t *testing.T) {
	dualStack := dnsPod("b", "w-1", "10.244.1.2}, {ip: 'fd00::2'", "True")
	findings, probes := scenario{objects: slices.Concat(spread, []string{dualStack}), pods: connects}.run(t)
	want := []string{
		"cp-1>10.244.1.2:53", "cp-1>[fd00::2]:53", "w-1>10.244.0.2:53", "w-2>10.244.0.2:53", "w-2>10.244.1.2:53", "w-2>[fd00::2]:53",
	}
	if len(findings) > 0 || !slices.Equal(probes, want) {
		t.Errorf("got %v from %q, want nothing from %q", findings, probes, want)
	}
}

func TestEachCauseHasOneFinding(t *testing.T) {
	const blocked, warning, info = "error pod-traffic-blocked", "warning not-checked", "info not-checked"
	with := func(base []string, more ...string) []string { return slices.Concat(base, more) }
	flannel := func(backend bootstrap.FlannelBackend) bootstrap.Network {
		return bootstrap.Network{Plugin: bootstrap.PluginFlannel, Flannel: bootstrap.Flannel{Backend: backend}}
	}
	waiting := []string{node("cp-1", 11, "False"), deployment}
	onHost := strings.Replace(dnsPod("a", "cp-1", "192.0.2.11", "True"), "nodeName", "hostNetwork: true, nodeName", 1)
	for name, c := range map[string]struct {
		scenario
		want, says string
		offload    bool
	}{
		"only TCP is lost":  {scenario{objects: spread, pods: onlyPings, hosts: connects}, blocked, "Ping gets through", true},
		"the tunnel is cut": {scenario{objects: spread, pods: silent, hosts: connects}, blocked, "off the UDP ports 8472 and 4789", true},
		"the built-in tunnel is cut": {
			scenario{objects: spread, network: flannel("vxlan"), pods: silent, hosts: onlyPings}, blocked, "let UDP port 4799 pass", true,
		},
		"there is no tunnel": {
			scenario{objects: spread, network: flannel("host-gw"), pods: silent, hosts: connects}, blocked, "SpoofGuard", false,
		},
		"the nodes are apart": {scenario{objects: spread, pods: silent, hosts: silent}, blocked, "between the nodes first", false},
		"there is no route": {
			scenario{objects: spread, pods: probe.Result{TCP: probe.Unreachable, Error: "no route to host"}, hosts: connects},
			blocked, "no route to host", false,
		},
		"a policy may forbid it": {
			scenario{objects: with(spread, policy("{from: [{podSelector: {}}]}")), pods: silent, hosts: connects},
			warning, "NetworkPolicy kube-system/fence", false,
		},
		"a policy opens only UDP": {
			scenario{objects: with(spread, policy("{ports: [{protocol: UDP, port: 53}]}")), pods: silent, hosts: connects}, warning, "fence", false,
		},
		"a policy allows it": {
			scenario{objects: with(spread, policy("{ports: [{port: 53}]}")), pods: silent, hosts: connects}, blocked, "Ping fails too", true,
		},
		"a policy is not enforced": {scenario{objects: with(spread, policy("")), pods: connects}, "", "", false},
		"the pod network is down on a node": {
			scenario{objects: with(spread, crashingFlannel), from: []string{"w-1"}, pods: silent, hosts: connects},
			"error pod-network-down", "flannel-system/flannel has no ready pod on w-1", false,
		},
		"the pod goes meanwhile": {
			scenario{objects: spread, from: []string{"w-1"}, pods: silent, hosts: connects, during: func(s *apistandin.Server, _ string) error {
				s.Put(t, dnsPod("a", "cp-1", "10.244.0.2", "False"))
				return nil
			}},
			warning, "stopped being ready", false,
		},
		"SSH fails": {
			scenario{objects: spread, pods: connects, during: func(*apistandin.Server, string) error { return errors.New("ssh: no") }},
			warning, "could not be run on cp-1, w-1, w-2; on cp-1: ssh: no", false,
		},
		"both pods are on one node": {
			scenario{objects: with(spread, dnsPod("b", "cp-1", "10.244.0.3", "True")), pods: connects},
			info, "every ready CoreDNS pod is on cp-1", false,
		},
		"a node is not Ready": {scenario{objects: with(spread, node("w-2", 22, "Unknown")), pods: connects}, warning, "not Ready: w-2", false},
		"there is one node": {
			scenario{objects: []string{nodes[0], dnsPod("a", "cp-1", "10.244.0.2", "True")}, from: []string{"cp-1"}}, info, "one Node", false,
		},
		"CoreDNS is off":               {scenario{objects: nodes}, info, "CoreDNS is off", false},
		"CoreDNS is on the host":       {scenario{objects: with(nodes, onHost)}, info, "host's network", false},
		"CoreDNS does not start":       {scenario{objects: with(nodes, deployment)}, "error dns-down", "no ready pod", false},
		"no pod network is asked for":  {scenario{objects: waiting}, warning, "network.plugin: flannel", false},
		"the pod network never starts": {scenario{objects: waiting, network: flannel("vxlan")}, "error pod-network-down", "on no Node", false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			findings, _ := c.run(t)
			var got []string
			for _, f := range findings {
				got = append(got, string(f.Severity)+" "+f.Check)
			}
			text := fmt.Sprint(findings)
			namesOffload := strings.Contains(text, "ethtool -K") && strings.Contains(text, "NSX")
			if strings.Join(got, "; ") != c.want || !strings.Contains(text, c.says) || namesOffload != c.offload {
				t.Errorf("got %s, want %q saying %q, and the offload named: %t", text, c.want, c.says, c.offload)
			}
		})
	}
}

func TestAThousandNodesGiveOneShortFinding(t *testing.T) {
	s := scenario{objects: slices.Clone(spread), pods: onlyPings, hosts: connects}
	for i := range 1000 {
		name := fmt.Sprint("n-", i)
		s.objects, s.from = append(s.objects, node(name, 30, "True")), append(s.from, name)
	}
	findings, _ := s.run(t)
	if len(findings) != 1 || len(findings[0].Message) > 500 || !strings.Contains(findings[0].Message, "2000 of 2000 connections") {
		t.Errorf("got %.2000v", findings)
	}
}
