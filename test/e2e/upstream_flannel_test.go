//go:build e2eupstream

package e2e

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

// flannelAsDocumented returns the keys that docs/cni.md adds to cluster.yaml.
func (u *upstream) flannelAsDocumented(t *testing.T) string {
	t.Helper()
	block := codeBlock.FindStringSubmatch(docsSection(t, "cni.md", "## Flannel"))
	if block == nil {
		t.Fatal("docs/cni.md has no section on Flannel with a block of code")
	}
	return block[2]
}

func (u *upstream) podTraffic(t *testing.T) {
	for _, node := range u.Nodes() {
		tunnel := node.Run(t, "ip", "-details", "link", "show", "flannel.1")
		if !strings.Contains(tunnel, "local "+node.IP+" dev eth1") || !strings.Contains(tunnel, "dstport 4799") {
			t.Errorf("the tunnel of %s is not on its node IP and port 4799:\n%s", node.Name, tunnel)
		}
	}
	server := u.RunPod(t, "server", "cp-1", func(pod *corev1.Pod) {
		pod.Labels = map[string]string{"app": "server"}
		pod.Spec.Containers[0].Command = []string{"busybox", "httpd", "-f", "-p", "8080", "-h", "/etc"}
	})
	u.Kubectl(t, "expose", "pod", "server", "--port=8080")
	defer u.Kubectl(t, "delete", "service", "server")
	// The lab's own routes to pods would hide a tunnel that does not work.
	if route := u.Node(t, "cp-2").Run(t, "ip", "route", "get", server.Status.PodIP); !strings.Contains(route, "dev flannel.1") {
		t.Errorf("the route from cp-2 is %s", route)
	}
	for _, node := range u.Nodes()[1:] {
		client := u.RunPod(t, "client-on-"+node.Name, node.Name)
		for _, host := range []string{server.Status.PodIP, "server.default.svc.cluster.local"} {
			lab.Eventually(t, client.Name+" reaches "+host, func() error {
				answer := u.Workstation.Try(t, "kubectl", "exec", client.Name, "--",
					"busybox", "timeout", "10", "wget", "-qO-", "http://"+host+":8080/hostname")
				if answer.Stdout != "server\n" {
					return errors.New(answer.String())
				}
				return nil
			})
		}
	}
}
