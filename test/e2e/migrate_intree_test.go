//go:build e2efull

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

const (
	inTreeGates        = "DisableCloudProviders=false,DisableKubeletCloudCredentialProviders=false"
	inTreeKubelet      = "--cloud-provider=vsphere --cloud-config=/etc/kubernetes/vsphere.conf --feature-gates=" + inTreeGates
	inTreeControlPlane = `
apiServer: &component
  extraArgs: {cloud-provider: vsphere, cloud-config: /etc/kubernetes/vsphere.conf, feature-gates: "` + inTreeGates + `"}
  extraVolumes:
    - {name: cloud, hostPath: /etc/kubernetes/vsphere.conf, mountPath: /etc/kubernetes/vsphere.conf, readOnly: true}
    # On a VM every container sees SMBIOS. In the lab only the node does.
    - {name: smbios, hostPath: /sys/class, mountPath: /sys/class, readOnly: true}
controllerManager: *component
`
	inTreeConf = `[Global]
user = %[1]q
password = %[2]q
[VirtualCenter %[3]q]
datacenters = dc1
thumbprint = %[4]q
[Workspace]
server = %[3]s
datacenter = dc1
folder = %[5]s
[Labels]
region = k8s-region
zone = k8s-zone
`
	inTreeClass = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: thin}, provisioner: kubernetes.io/vsphere-volume}"
)

// The real in-tree provider of 1.29.4 talks to the simulator here.
func TestMigrateFromTheInTreeProvider(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	ws, cp, worker := l.Workstation, l.Boot(t, "cp-1", "1.29.4"), l.Boot(t, "w-1", "1.29.4")
	// It knows no other kind of thumbprint.
	sha1 := ws.Sh(t, "openssl s_client -connect "+lab.VCenterName+":443 </dev/null | openssl x509 -noout -fingerprint -sha1 | cut -d= -f2")
	for _, node := range l.Nodes() {
		conf := fmt.Sprintf(inTreeConf, vcsim.User, vcsim.Password, lab.VCenterName, strings.TrimSpace(sha1), lab.Folder)
		node.WriteFile(t, "/etc/kubernetes/vsphere.conf", conf)
	}
	cp.WriteFile(t, "/etc/default/kubelet", "KUBELET_EXTRA_ARGS="+inTreeKubelet+" --node-ip="+cp.IP+"\n")
	worker.WriteFile(t, "/etc/default/kubelet", "KUBELET_EXTRA_ARGS="+inTreeKubelet+"\n")
	l.PlainInit(t, cp, inTreeControlPlane)
	l.PlainJoin(t, cp, worker)
	expectUndisturbed := watchOver(t, l)
	// Without --node-ip it lists the first NIC first, and a migration must keep that.
	expectIdentity(t, l.WaitUntilReady(t, "w-1"), worker, worker.StorageIP)

	cp.CopyTo(t, ws, "/etc/kubernetes/vsphere.conf")
	t.Log(ws.Sh(t, "kubeadm-vsphere config import --yes --from-cluster /etc/kubernetes/vsphere.conf 2>&1 >cluster.yaml; cat cluster.yaml"))
	ws.Run(t, "kubeadm-vsphere", "discover", "--save", "topology.yaml")
	for _, node := range l.Nodes() {
		ws.CopyTo(t, node.Machine, "cluster.yaml")
		ws.CopyTo(t, node.Machine, "topology.yaml")
	}

	ws.Pipe(t, inTreeClass, "kubectl", "create", "-f", "-")
	refused := ws.Try(t, "kubeadm-vsphere", "migrate", "--yes")
	if refused.ExitCode != 1 || !strings.Contains(refused.Stdout, "in-tree-volumes") {
		t.Errorf("an in-tree StorageClass without CSI must stop it, but: %s", refused)
	}
	l.Kubectl(t, "delete", "storageclass", "thin")

	migrateTwice(t, l, "--topology", "topology.yaml")
	expectMigrated(t, l, cp, cp.IP)
	expectMigrated(t, l, worker, worker.StorageIP)
	expectUndisturbed()
	traces := l.Kubectl(t, "get", "configmap", "kubeadm-config", "-n", "kube-system", "-o", "jsonpath={.data}")
	for _, node := range l.Nodes() {
		traces += node.Run(t, "ps", "axww", "-o", "args") + node.Sh(t, "cat /etc/kubernetes/manifests/* /etc/default/kubelet || true")
	}
	for _, trace := range []string{
		"cloud-provider=vsphere --cloud-config=/etc/kubernetes", "cloud-provider: vsphere",
		"/etc/kubernetes/vsphere.conf", "DisableCloudProviders",
	} {
		if strings.Contains(traces, trace) {
			t.Errorf("%q is left in:\n%s", trace, traces)
		}
	}
}
