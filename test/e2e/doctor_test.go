package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func (w ward) healthy(t *testing.T) {
	// doctor asks etcd through its pod, which can be ready later than the Nodes.
	for _, state := range []string{"create", "condition=Ready"} {
		w.Kubectl(t, "-n", "kube-system", "wait", "pod/etcd-cp-1", "--for="+state, "--timeout="+lab.Patience.String())
	}
	lab.Eventually(t, "doctor finds no error", func() error { return w.ask(t, "doctor").is(nil) })

	// With no cluster.yaml and no account, all comes from the cluster.
	bare := w.Workstation.Sh(t, "cd /tmp && env -u VSPHERE_USER -u VSPHERE_PASSWORD kubeadm-vsphere doctor")
	t.Log(bare)
	if !strings.Contains(bare, lab.Folder+"/w-1") || strings.Count(bare, "not-checked") != 1 || strings.Contains(bare, "drift") {
		t.Error("doctor has not seen everything")
	}
	if !strings.Contains(bare, "only what the API servers serve was read") {
		t.Error("doctor does not say that it has not seen the certificate files")
	}
}

// reregister edits a kubelet's flags with sed, and has it register a new Node.
func (w ward) reregister(t *testing.T, node *lab.Node, script string) {
	t.Helper()
	node.Run(t, "systemctl", "stop", "kubelet")
	node.Run(t, "sed", "-Ei", script, "/var/lib/kubelet/kubeadm-flags.env")
	w.Kubectl(t, "delete", "node", node.Name)
	node.Run(t, "systemctl", "start", "kubelet")
}

func (w ward) misregistered(t *testing.T) {
	rejected, misbound := w.Node(t, "w-1"), w.Node(t, "w-3")
	w.reregister(t, rejected, "s/--node-ip=[0-9.]+/--node-ip="+rejected.StorageIP+"/")
	// Its own VM reports the long name and another VM the short one, so the provider takes the other.
	fatalIf(t, w.VCenter.UpdateVM(misbound.Path, func(vm *vcsim.VM) { vm.Hostname = "w-3.lab.test" }))
	w.reregister(t, misbound, `s/--(provider-id|node-ip)=[^ "]+//g`)

	w.WaitForNode(t, "w-3", "is bound to its namesake", func(node *corev1.Node) error {
		if node.Spec.ProviderID != misbound.Namesakes[0].ProviderID() {
			return fmt.Errorf("its provider ID is %q", node.Spec.ProviderID)
		}
		return nil
	})
	lab.Eventually(t, "the provider rejects w-1's address", func() error {
		log := w.ProviderLog(t)
		if !strings.Contains(log, "failed to get node address from cloud provider that matches ip: "+rejected.StorageIP) {
			return fmt.Errorf("its log is:\n%s", log)
		}
		return nil
	})
	errorIf(t, w.ask(t, "doctor").is([]string{"provider-id-wrong w-3", "address-disagrees w-1"},
		"is bound to VM "+misbound.Namesakes[0].Path, "runs on VM "+misbound.Path, "the cloud provider chooses "+rejected.IP))

	for _, node := range []*lab.Node{rejected, misbound} {
		node.Destroy(t)
		w.Kubectl(t, "delete", "node", node.Name, "--ignore-not-found")
	}
}

func (w ward) deadlock(t *testing.T) {
	const provider = "vsphere-cloud-controller-manager"
	system := func(args ...string) { w.Kubectl(t, append([]string{"-n", "kube-system"}, args...)...) }
	setDNSPolicy := func(policy string) {
		// The alias lets the provider get past the API server's name, as far as vCenter's.
		const patch = `{"spec":{"template":{"spec":{"dnsPolicy":%q,"hostAliases":[{"ip":%q,"hostnames":[%q]}]}}}}`
		system("patch", "daemonset", provider, "-p", fmt.Sprintf(patch, policy, w.Node(t, "cp-1").IP, lab.EndpointName))
		system("rollout", "status", "daemonset", provider)
	}
	// This is a new cluster as kubeadm alone makes it: CoreDNS without the toleration, and a Node that waits.
	system("scale", "deployment", "coredns", "--replicas=0")
	system("delete", "pods", "-l", "k8s-app=kube-dns", "--grace-period=1")
	lab.Eventually(t, "doctor misses CoreDNS", func() error {
		return w.ask(t, "doctor").is([]string{"dns-down kube-system/coredns"}, "scaled to zero")
	})
	setDNSPolicy("ClusterFirstWithHostNet")
	w.Kubectl(t, "taint", "node", "cp-1", lab.UninitializedTaint+"=true:NoSchedule")
	system("patch", "deployment", "coredns", "-p",
		`{"spec":{"replicas":1,"template":{"spec":{"tolerations":[{"key":"node-role.kubernetes.io/control-plane"}]}}}}`)

	lab.Eventually(t, "the provider fails to look vCenter up", func() error {
		if log := w.ProviderLog(t); !strings.Contains(log, "lookup "+lab.VCenterName) {
			return fmt.Errorf("its log is:\n%s", log)
		}
		return nil
	})
	v := w.ask(t, "doctor")
	errorIf(t, v.is([]string{"bootstrap-deadlock kube-system/" + provider},
		"DNS for "+lab.VCenterName, "coredns does not tolerate", "dnsPolicy: Default"))

	setDNSPolicy("Default")
	w.WaitUntilReady(t, "cp-1")
	lab.Eventually(t, "CoreDNS runs and doctor finds no error", func() error { return w.ask(t, "doctor").is(nil) })
}
