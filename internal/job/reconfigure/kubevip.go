package reconfigure

import (
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/threeway"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

func (c *comparison) compareKubeVIP() error {
	live, err := kubelet.ReadFile(c.Host, host.KubeVIPManifest)
	if err != nil {
		return err
	}
	earlier, template := c.record.ControlPlane.KubeVIP, c.wanted.KubeVIP
	switch {
	case template == "" && earlier != "" && !live.Absent:
		c.Findings = append(c.Findings, checks.ChangeUnsupported.Finding("controlPlane.kubeVIP",
			"is off in cluster.yaml, and kube-vip holds the endpoint's address, which would go with it",
			"turn it on again; or give that address to your load balancer, and delete "+host.KubeVIPManifest+" on each control plane"))
		return nil
	case template == "":
		return nil
	case earlier == "" && live.Absent:
		c.Findings = append(c.Findings, checks.ChangeUnsupported.Finding("controlPlane.kubeVIP",
			"is on in cluster.yaml, and something else holds the endpoint's address, which kube-vip would contend for",
			"turn it off again; or take the address from its holder, and run `kubeadm-vsphere prepare` on each control plane"))
		return nil
	}

	wanted, err := c.KubeVIPPod([]byte(template), false)
	if err != nil {
		return err
	}
	var before []byte
	if earlier != "" {
		if before, err = c.KubeVIPPod([]byte(earlier), false); err != nil {
			return err
		}
	}
	sides, err := sidesOf(nil, before, wanted, live.Content)
	if err != nil {
		return err
	}
	_, err = c.mergePod(KubeVIP, host.KubeVIPManifest, sides, func(threeway.Difference) string {
		return "to keep it, set it with a patch for the Pod kube-vip in cluster.yaml"
	})
	return err
}
