package e2e

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

const (
	kubeletHead      = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
	kubeletFile      = "/var/lib/kubelet/config.yaml"
	kubeletFlagsEnv  = "/var/lib/kubelet/kubeadm-flags.env"
	kubeletExtraArgs = "/etc/default/kubelet"
	kubeletDropIns   = "/etc/kubernetes/vsphere/kubelet.conf.d"

	// standaloneConfig lets a kubelet run, and show /configz, with no API server.
	standaloneConfig = kubeletHead + `cgroupDriver: systemd
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
`
)

// standaloneKubelet returns a node whose kubelet is in no cluster, and so restarts in a moment. It is not started yet.
func standaloneKubelet(t *testing.T) *lab.Node {
	t.Helper()
	node := lab.New(t).BootSpec(t, lab.NodeSpec{Name: "w-1", NoNamesakes: true})
	node.WriteFile(t, "/etc/systemd/system/kubelet.service.d/20-standalone.conf",
		"[Service]\nEnvironment=KUBELET_KUBECONFIG_ARGS= KUBELET_CONFIG_DROPIN_DIR_ALPHA=1\n")
	node.WriteFile(t, kubeletFile, standaloneConfig)
	node.WriteFile(t, kubeletFlagsEnv, "KUBELET_KUBEADM_ARGS=--config-dir="+kubeletDropIns+"\n")
	node.WriteFile(t, kubeletDropIns+"/50-pool.conf", kubeletHead)
	// This kubelet takes any client, so its own certificate serves as the node's credential.
	node.WriteFile(t, "/etc/kubernetes/kubelet.conf", `current-context: c
contexts: [{name: c, context: {user: u}}]
users: [{name: u, user: {client-certificate: /var/lib/kubelet/pki/kubelet.crt, client-key: /var/lib/kubelet/pki/kubelet.key}}]
`)
	return node
}

// restartStandalone restarts the kubelet, and returns its /configz by field path.
func restartStandalone(t *testing.T, node *lab.Node) map[string]string {
	t.Helper()
	node.Sh(t, "systemctl daemon-reload; systemctl restart kubelet")
	var answer lab.Result
	lab.Eventually(t, "the kubelet shows /configz", func() error {
		if answer = node.Try(t, "curl", "-fsSk", "https://127.0.0.1:10250/configz"); answer.ExitCode == 0 {
			return nil
		}
		if node.Try(t, "systemctl", "is-active", "kubelet").ExitCode != 0 {
			t.Fatalf("the kubelet has stopped:\n%s", node.Run(t, "journalctl", "-u", "kubelet", "-o", "cat", "-n", "8"))
		}
		return errors.New(answer.String())
	})
	var dump struct{ KubeletConfig json.RawMessage }
	if err := json.Unmarshal([]byte(answer.Stdout), &dump); err != nil {
		t.Fatal(err)
	}
	fields := map[string]string{}
	addLeaves(fields, "", dump.KubeletConfig)
	delete(fields, "apiVersion")
	delete(fields, "kind")
	return fields
}

// addLeaves adds each value within a JSON object under its path, in one spelling. It leaves out zeros, as /configz mostly does.
func addLeaves(leaves map[string]string, path string, value json.RawMessage) {
	var object map[string]json.RawMessage
	if json.Unmarshal(value, &object) == nil {
		for key, inner := range object {
			if path != "" {
				key = path + "." + key
			}
			addLeaves(leaves, key, inner)
		}
		return
	}
	var decoded any
	_ = json.Unmarshal(value, &decoded)
	switch text, _ := json.Marshal(decoded); string(text) {
	case "0", "false", `""`, `"0s"`, "[]":
	default:
		leaves[path] = string(text)
	}
}
