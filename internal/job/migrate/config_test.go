package migrate

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
)

func TestConfigEditsRemoveOnlyTheInTreeProvider(t *testing.T) {
	client, _ := cluster(`apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
apiServer:
  extraArgs:
    audit-log-path: /var/log/audit.log
    cloud-config: /etc/vsphere.conf
    cloud-provider: vsphere
    feature-gates: DisableCloudProviders=false,DisableKubeletCloudCredentialProviders=false
  extraVolumes:
  - {name: cloud, hostPath: /srv/vsphere.conf, mountPath: /etc/vsphere.conf}
  - {name: audit, hostPath: /var/log, mountPath: /var/log}
controllerManager:
  extraArgs:
    cloud-provider: vsphere
    external-cloud-volume-plugin: vsphere
    feature-gates: DisableCloudProviders=false,SidecarContainers=true
`, "featureGates:\n  DisableCloudProviders: false\n  NodeSwap: true # on trial\nfieldOfALaterRelease: 1\n")
	edits, err := ConfigEdits(read(t, client))
	must(t, err)
	var got []string
	for _, edit := range edits {
		must(t, edit.Write(t.Context(), client, &change.Gate{}))
		got = append(got, string(edit.New))
	}
	want := []string{`apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
apiServer:
  extraArgs:
    audit-log-path: /var/log/audit.log
  extraVolumes:
  - {name: audit, hostPath: /var/log, mountPath: /var/log}
controllerManager:
  extraArgs:
    cloud-provider: external
    feature-gates: SidecarContainers=true
`, kubelettest.Head + "featureGates:\n  NodeSwap: true # on trial\nfieldOfALaterRelease: 1\n"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	if again, err := ConfigEdits(read(t, client)); len(again) > 0 || err != nil {
		t.Errorf("a second run has the edits %s and the error %v", again, err)
	}
}

func TestAClusterWithNoProviderNeedsNoConfigEdit(t *testing.T) {
	client, _ := cluster(plainConfig+"apiServer: {}\ncontrollerManager: {}\n", "maxPods: 50\n")
	if edits, err := ConfigEdits(read(t, client)); len(edits) > 0 || err != nil {
		t.Errorf("the edits are %s and the error is %v", edits, err)
	}
}
