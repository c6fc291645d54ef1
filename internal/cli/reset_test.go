package cli

import (
	"context"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	runctx "github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// removedMachine returns a worker of the scene's cluster that has no Node any more. The scene's own machine could never be reset.
func (s *scene) removedMachine() *host.Host {
	if s.removed != nil {
		return s.removed
	}
	authority, err := s.node.ReadFile(host.CACertificate)
	must(s.t, err)
	own, err := s.node.ReadKubeconfig(host.KubeletKubeconfig)
	must(s.t, err)
	node, machine := hosttest.New(s.t, map[string]string{"/proc/self/mountinfo": "", host.CACertificate: string(authority)})
	hosttest.Join(s.t, node, "gone", strings.TrimPrefix(own.Server, "https://"), "")
	machine.Programs["systemctl"] = func([]string) (string, error) { return "", nil }
	machine.Programs["kubeadm"] = func([]string) (string, error) {
		must(s.t, os.RemoveAll(node.Root+host.KubeletDir))
		return "", os.RemoveAll(node.Root + host.KubernetesDir)
	}
	s.removed = node
	return node
}

// forReset puts the removed machine in the place of the scene's, for the two commands that reset one.
func (s *scene) forReset(ctx context.Context, args string) context.Context {
	if !strings.HasPrefix(strings.TrimPrefix(args, "host "), "reset") {
		return ctx
	}
	return runctx.WithStandIn(ctx, runctx.StandIn{Host: s.removedMachine()})
}

func TestResetGoesByWhatTheWorkstationSees(t *testing.T) {
	s := newScene(t, "prod")
	joined := func() bool { return s.removedMachine().Exists(host.KubeletKubeconfig) }
	const reset = "reset cp-1 --context stand-in"
	s.run(t, "", reset+" --yes").expect(t, exitFindings, "reset-unsafe", "remove cp-1")
	s.run(t, "", reset+" --yes --ignore-checks reset-unsafe").expect(t, exitWrongInput, "cannot be ignored")
	s.run(t, "", "reset cp-2").expect(t, exitWrongInput, "did you mean cp-1?")

	client, err := kube.ForConfig(s.clusters["prod"].Config)
	must(t, err)
	must(t, client.CoreV1().Nodes().Delete(t.Context(), "cp-1", metav1.DeleteOptions{}))
	must(t, client.CoreV1().Nodes().Delete(t.Context(), "w-1", metav1.DeleteOptions{}))
	s.run(t, "", reset+" --yes").expect(t, exitFindings, "reset-unsafe", "ask etcd")

	s.clusters["prod"].Put(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system},
  data: {ClusterConfiguration: "{clusterName: prod, etcd: {external: {}}}"}}`)
	s.run(t, "", reset+" --dry-run").expect(t, exitFine, "would run kubeadm reset")
	s.run(t, "n\n", reset).expect(t, exitUnfinished, "Reset cp-1?")
	if !joined() {
		t.Fatal("it was reset too early")
	}
	s.run(t, "y\n", reset).expect(t, exitFine, "cp-1 is reset")
	if joined() {
		t.Error("it was not reset")
	}
	s.run(t, "", reset).expect(t, exitFine, "nothing to reset on cp-1")
}

func TestOnlyAPersonAbandonsAnInit(t *testing.T) {
	for args, word := range map[string]string{"reset cp-1": "cp-1", "host reset": "localhost"} {
		t.Run(args, func(t *testing.T) {
			s := newScene(t, "prod")
			hosttest.Write(t, s.removedMachine(), map[string]string{
				host.StateDir + "/unfinished.json":                  `{"version": 1, "state": {"action": "init"}}`,
				host.KubeletDir + "/pki/kubelet-client-current.pem": "",
			})
			s.run(t, "", args+" --abandon-init --yes").expect(t, exitWrongInput)
			s.run(t, "y\n", args+" --abandon-init").expect(t, exitUnfinished)
			s.run(t, word+"\n", args+" --abandon-init").expect(t, exitFine, word+" is reset")
		})
	}
}
