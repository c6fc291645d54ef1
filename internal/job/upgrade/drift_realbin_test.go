//go:build realbin

package upgrade

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

func TestWhatTheRealKubeadmFillsInIsNoDrift(t *testing.T) {
	for _, release := range testbin.Versions() {
		if minorOf(release) < firstV1beta4 {
			continue
		}
		printed, err := exec.CommandContext(t.Context(), testbin.Path(t, release, "kubeadm"),
			"config", "print", "init-defaults", "--component-configs", "KubeletConfiguration,KubeProxyConfiguration").Output()
		must(t, err)
		var objects string
		for document := range strings.SplitSeq(string(printed), "---\n") {
			for kind, place := range map[string][2]string{
				"ClusterConfiguration":   {"kubeadm-config", "ClusterConfiguration"},
				"KubeletConfiguration":   {"kubelet-config", "kubelet"},
				"KubeProxyConfiguration": {"kube-proxy", "config.conf"},
			} {
				if strings.Contains(document, "\nkind: "+kind+"\n") {
					objects += configMap(place[0], place[1], document)
				}
			}
		}
		// One true difference for each document shows that it was compared.
		objects = strings.Replace(objects, "cgroupDriver:", `maxPods: 7\ncgroupDriver:`, 1)
		g := given{to: release, objects: objects, cluster: "kubeProxy: {mode: nftables}"}
		expectFindings(t, g.plan(t).Findings,
			"warning drift clusterName; warning drift controlPlaneEndpoint; warning drift maxPods; warning drift mode")
	}
}
