package importer

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

const (
	clusterHead = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n"
	kubeletHead = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
)

func TestADefaultInTheFirstSourceIsNotOverruledByTheSecond(t *testing.T) {
	const file = clusterHead + `imageRepository: %s
networking: {dnsDomain: %s}
---
{apiVersion: kubeproxy.config.k8s.io/v1alpha1, kind: KubeProxyConfiguration, mode: %q}
---
{apiVersion: kubeadm.k8s.io/v1beta4, kind: InitConfiguration, localAPIEndpoint: {bindPort: %d}}`
	o := imported(t, "now.yaml", fmt.Sprintf(file, "registry.k8s.io", "cluster.local", "", 6443),
		"old.yaml", fmt.Sprintf(file, "mirror.example", "corp.local", "ipvs", 8443))
	o.has(`{imageRepository: null, clusterConfiguration: null, kubeProxy: null, patches: null}`)
	o.reports("not-imported", "imageRepository",
		"clusterConfiguration.networking.dnsDomain", "kubeProxy.mode", "InitConfiguration.localAPIEndpoint.bindPort")
}

func TestASecondSourceDoesNotTurnVerificationOff(t *testing.T) {
	o := imported(t, "vsphere.conf", "global: {server: vc}", "csi-vsphere.conf", "[VirtualCenter \"vc\"]\ninsecure-flag = true")
	o.has(`vcenters: [{server: vc, folders: []}]`)
	o.reports("not-imported", "vcenters[0]: insecure, thumbprint or caFile")
}

func TestASHA1AndASHA256ThumbprintAreNoConflict(t *testing.T) {
	short, long := "AA"+strings.Repeat(":AA", 19), "BB"+strings.Repeat(":BB", 31)
	provider := []string{"vsphere.conf", `global: {server: vc, thumbprint: "` + short + `"}`}
	driver := []string{"csi-vsphere.conf", "[VirtualCenter \"vc\"]\nthumbprint = " + long}
	for _, files := range [][]string{append(provider, driver...), append(driver, provider...)} {
		o := imported(t, files...)
		o.has(`vcenters: [{server: vc, folders: [], thumbprint: "` + long + `"}]`)
		o.reports("not-imported")
	}
	imported(t, append(driver, "vsphere.conf", `global: {server: vc, thumbprint: "CC`+long[2:]+`"}`)...).
		reports("not-imported", "vcenters[0]: insecure, thumbprint or caFile")
}

func TestTheEnvironmentReplacesTrustButDoesNotTurnItOff(t *testing.T) {
	own, other := "AA"+strings.Repeat(":AA", 19), "BB"+strings.Repeat(":BB", 19)
	for _, c := range []struct {
		given         bootstrap.VCenter
		want, subject string
	}{
		{bootstrap.VCenter{Server: "vc", Insecure: true}, own, "GOVC_INSECURE"},
		{bootstrap.VCenter{Server: "vc", Thumbprint: other}, other, "vcenters[0]: insecure, thumbprint or caFile"},
	} {
		m := load(t, "vsphere.conf", `global: {server: vc, thumbprint: "`+own+`"}`)
		m.AddVCenter(c.given)
		o := finish(t, m)
		o.has(`vcenters: [{server: vc, folders: [], thumbprint: "` + c.want + `"}]`)
		o.reports("not-imported", c.subject)
	}
}

func TestAFlagHidesADropInEvenWhenTheFileAgreesWithIt(t *testing.T) {
	imported(t, "config.yaml", kubeletHead+"maxPods: 200",
		"kubelet", "KUBELET_EXTRA_ARGS=--max-pods=200",
		"10-a.conf", kubeletHead+"maxPods: 50",
	).has(`kubelet: {maxPods: 200}`)
}

func TestAFlagReplacesAWholeMapButAddsToTheGates(t *testing.T) {
	o := imported(t, "kubelet", "KUBELET_EXTRA_ARGS=--system-reserved=cpu=1 --feature-gates=NodeSwap=true",
		"config.yaml", kubeletHead+"systemReserved: {memory: 1Gi}\nfeatureGates: {MemoryQoS: true}")
	o.has(`kubelet: {systemReserved: {cpu: "1"}, featureGates: {NodeSwap: true, MemoryQoS: true}}`)
	o.reports("key-not-in-effect", "systemReserved.memory")
}

func TestAFlagWithoutAFieldGetsOneValue(t *testing.T) {
	o := imported(t, "a", "KUBELET_EXTRA_ARGS=--root-dir=/first", "b", "KUBELET_EXTRA_ARGS=--root-dir=/second")
	o.reports("not-imported", "--root-dir")
	if !strings.Contains(o.text, "/first") || strings.Contains(o.text, "/second") {
		t.Errorf("want only /first:\n%s", o.text)
	}
}

func TestWhatAUnitHoldsBesideFlagsIsReported(t *testing.T) {
	imported(t, "proxy.conf", "[Service]\nCPUAccounting=true\nEnvironment=HTTPS_PROXY=http://me:"+password+"@proxy KUBELET_A=--max-pods=9\n",
		"kubelet", "KUBELET_EXTRA_ARGS=\nGODEBUG=x509sha1=1\n").reports("not-imported", "CPUAccounting, HTTPS_PROXY", "GODEBUG")
}

func TestALoginInAURLIsNeverShown(t *testing.T) {
	imported(t, "kubeadm.yaml", clusterHead+"etcd: {external: {endpoints: ['https://me:"+password+"@etcd:2379']}}").
		reports("not-imported", "etcd.external.endpoints")
	imported(t, "vsphere.conf", "[VirtualCenter \"https://me:"+password+"@vc/sdk\"]\ncolour = red").
		reports("key-not-in-effect", `[VirtualCenter "vc/sdk"] colour`)
}

func TestAListThatAWrongItemCostsIsNamedWhole(t *testing.T) {
	imported(t, "kubeadm.yaml", clusterHead+"apiServer:\n  certSANs:\n  - api.example\n  -\n").reports("not-imported", "apiServer.certSANs")
}

func TestANeededKeyThatTheFileLacksIsMarkedAboveItsParent(t *testing.T) {
	o := imported(t, "csi-vsphere.conf", "[Global]\nport = 443\n")
	if _, rest, _ := strings.Cut(o.text, "# NEEDED: csi.clusterID is not in these sources"); !strings.HasSuffix(rest, "holds it\ncsi: {}\n") {
		t.Errorf("the missing ID is not marked:\n%s", o.text)
	}
}

func TestDockershimsSocketIsNotCarriedOver(t *testing.T) {
	o := imported(t, "join.yaml",
		"{apiVersion: kubeadm.k8s.io/v1beta2, kind: JoinConfiguration, nodeRegistration: {criSocket: /var/run/dockershim.sock}}")
	o.has(`patches: null`)
	o.reports("not-imported", "nodeRegistration.criSocket")
}

func TestAPlaceholderForADatacenterIsMarked(t *testing.T) {
	o := imported(t, "vsphere.conf", "[VirtualCenter \"vc\"]\ndatacenters = <my dc>")
	if !strings.Contains(o.text, "real name\n    datacenters:") {
		t.Errorf("it is not marked:\n%s", o.text)
	}
}
