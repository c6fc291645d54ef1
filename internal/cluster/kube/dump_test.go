package kube_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// padding makes a file large enough to be streamed.
var padding = strings.Repeat(" ", 16<<20)

func readDump(t *testing.T, text string) (*kube.Snapshot, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "dump")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return kube.ReadDump(path)
}

func TestSmallAndLargeDumpsGiveTheSameObjects(t *testing.T) {
	const node = `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "w-1", "labels": {"site": "Zürich \" [ 1"}}}`
	const untyped = `{"metadata": {"name": "w-1", "labels": {"site": "Zürich \" [ 1"}}}`
	const list = `{"apiVersion": "v1", "items": [` + node + `], "kind": "List"}`
	asPowerShell := func(text string) string {
		saved, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return saved
	}
	for name, text := range map[string]string{
		"the kind after the items": `{"apiVersion": "v1", "items": [` + untyped + `], "kind": "NodeList"}`,
		"a list in a list":         `{"kind": "List", "items": [` + list + `]}`,
		"after an empty list":      `{"kind": "PodList", "items": null}` + node,
		"JSON between dashes":      `{"kind": "PodList"}` + "\n---\n" + list,
		"large":                    list + padding,
		"large with a mark":        "\ufeff" + list + "\r\n" + padding,
		"large UTF-16":             asPowerShell(list + padding[:8<<20]),
		"large YAML":               "kind: List\nitems: [" + node + "]\n#" + padding,
	} {
		s, err := readDump(t, text)
		if err != nil || len(s.Nodes) != 1 || s.Nodes[0].Labels["site"] != `Zürich " [ 1` {
			t.Errorf("%s: got %+v, %v", name, s, err)
		}
	}
}

func TestWrongJSONDumpsAreRefusedWithTheirCause(t *testing.T) {
	pod := func(spec string) string {
		return `{"kind": "List", "items": [` + "\n" + `{"kind": "Pod", "metadata": {"name": "a"}, "spec": ` + spec + `}]}`
	}
	const clusterInfo = `{"kind": "NodeList", "items": []}` + "\n" + `{"kind": "ReplicationControllerList", "items": []}`
	const logs = "\n==== START logs for container etcd of pod kube-system/etcd-cp-1 ====\n\xff\n"
	for _, c := range []struct{ text, says string }{
		{pod(strings.Repeat("[", 198) + strings.Repeat("]", 198)), "dump:2: nests deeper than the limit of 200 levels"},
		{pod(strings.Repeat("[", 20000)), "nests deeper than the limit of 200 levels"},
		{pod(`{"containers": [` + strings.Repeat("{},", 250_000) + `{}]}`), "longer than the limit of 250000 items"},
		{`{"items": [` + strings.Repeat("0,", 250_000) + `0]}`, "longer than the limit of 250000 items"},
		{`{"kind": "List", "items": [` + "\n" + `{"kind": "Pod", "metadata"`, "is JSON that is cut short"},
		{pod("{}") + "\nError from server: Plain-Pass\n" + padding, "dump:3: is not valid JSON"},
		{pod(`{"nodeName": "`+"\xff"+`"}`) + padding, "is not UTF-8"},
		{`{"kind": "List", "items": 1}`, "items are no list"},
		{`{"kind": "List", "items": [1]}`, "no Kubernetes object"},
		{clusterInfo + logs, "`kubectl cluster-info dump`"},
		{clusterInfo + padding + logs, "`kubectl cluster-info dump`"},
		{"kind: NodeList\nitems: []" + logs, "`kubectl cluster-info dump`"},
	} {
		_, err := readDump(t, c.text)
		if !diag.IsInput(err) || !strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), "Plain-Pass") {
			t.Errorf("%.60q gave %v, want wrong input with %q", c.text, err, c.says)
		}
	}
}

func TestTheFolderOfClusterInfoDumpIsRefusedByName(t *testing.T) {
	folder := t.TempDir()
	must(t, os.Mkdir(filepath.Join(folder, "kube-system"), 0o700))
	must(t, os.WriteFile(filepath.Join(folder, "nodes.json"), nil, 0o600))
	if _, err := kube.ReadDump(folder); !diag.IsInput(err) || !strings.Contains(err.Error(), "cluster-info dump") {
		t.Errorf("got %v", err)
	}
}

func TestPodsAreListedInPages(t *testing.T) {
	var queries []string
	standIn := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		queries = append(queries, r.URL.RawQuery)
		page := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, Items: make([]corev1.Pod, 1)}
		page.Items[0].Name = fmt.Sprint("pod-", len(queries))
		if len(queries) < 3 {
			page.Continue = page.Items[0].Name
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(page)
	}))
	defer standIn.Close()
	client, err := kube.ForConfig(&rest.Config{Host: standIn.URL})
	must(t, err)
	s, err := client.Read(t.Context(), kube.Pods)
	must(t, err)
	equal(t, queries, []string{"limit=500", "continue=pod-1&limit=500", "continue=pod-2&limit=500"})
	equal(t, len(s.Pods), 3)
}

func TestOnlyOrdinaryPodsAreTrimmed(t *testing.T) {
	const pod = "---\n{kind: Pod, metadata: {name: %s, namespace: %s}, spec: {hostNetwork: %t, containers: [" +
		"{image: %s, env: [{name: A}], volumeMounts: [{name: a}], resources: {limits: {cpu: 1}}}]}}\n"
	s := parse(t, fmt.Sprintf(pod, "app", "shop", false, "app")+fmt.Sprintf(pod, "dns", "kube-system", false, "coredns")+
		fmt.Sprintf(pod, "driver", "disks", false, "csi-vsphere/driver")+fmt.Sprintf(pod, "vip", "edge", true, "kube-vip"))
	kept := map[string]int{}
	for _, pod := range s.Pods {
		container := pod.Spec.Containers[0]
		kept[pod.Name] = len(container.Env) + len(container.VolumeMounts) + len(container.Resources.Limits)
	}
	equal(t, kept, map[string]int{"app": 0, "dns": 3, "driver": 3, "vip": 3})
}
