package applied

import (
	"encoding/json"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
)

const controlPlane1 = `{"clusterConfiguration":"a: 1\n","kubeProxyConfiguration":"b: 2\n",` +
	`"patches":{"etcd100+json.yaml":"[]"},"kubeVIP":"c"}`

func TestANodesRecordOfFormat1IsReadWhole(t *testing.T) {
	hosttest.ExpectKept(t, state, "applied.json",
		`{"version": 1, "state": {"controlPlane": `+controlPlane1+`, "kubeletFlags": [{"name": "v", "value": "2"}]}}`)
}

func TestAClustersRecordOfFormat1IsReadWholeAndANewerOneRefused(t *testing.T) {
	const text = `{"config":` + controlPlane1 + `,"addons":` + controlPlane1 + `,"behind":["cp-2"],"proxyInEffect":"00","pending":{` +
		`"kubeProxy":{"config":"d","image":"e","pods":["f"],"inEffect":true},` +
		`"coreDNS":{"replicas":2,"selector":null,"template":{"metadata":{},"spec":{"containers":null}},"strategy":{}}}}`
	stored := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"kubeadm-vsphere.dev/format": "1"}},
		Data:       map[string]string{"applied.json": text},
	}
	record, err := parseCluster(stored)
	if again, _ := json.Marshal(record); err != nil || string(again) != text {
		t.Errorf("it is written back as %s, %v", again, err)
	}
	stored.Annotations["kubeadm-vsphere.dev/format"] = "2"
	if _, err := parseCluster(stored); err == nil || !strings.Contains(err.Error(), "has format 2") {
		t.Errorf("got %v", err)
	}
}
