package kubelet_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
)

func explain(t *testing.T, service kubelet.Service, only string) *kubelet.Explanation {
	t.Helper()
	explanation, err := service.Explain(t.Context(), only)
	must(t, err)
	return explanation
}

func TestExplainTakesAFieldAGroupOrAFlag(t *testing.T) {
	service := kubelet.Service{Host: copyOf(t, kubelettest.Files(files{extraArgs: flags("--node-ip=192.0.2.1 --kube-reserved=cpu=1")}))}
	for asked, want := range map[string]string{
		"maxPods":                "maxPods=110",
		"max-pods":               "maxPods=110",
		"node-ip":                "--node-ip=192.0.2.1",
		"cloud-provider":         "--cloud-provider=unset",
		"authentication.webhook": "authentication.webhook.cacheTTL=2m0s authentication.webhook.enabled=true",
		"kubeReserved":           `kubeReserved={"cpu":"1"} kubeReserved.cpu=1`,
	} {
		var got []string
		for _, setting := range explain(t, service, asked).Settings {
			got = append(got, setting.Name+"="+setting.Value.String())
		}
		if strings.Join(got, " ") != want {
			t.Errorf("explain %s gives %q, want %s", asked, got, want)
		}
	}
	_, err := service.Explain(t.Context(), "maxPod")
	expectError(t, err, "did you mean maxPods?")
}

func TestExplainShowsWhatRunsAndThatARestartIsPending(t *testing.T) {
	k := kubelettest.Start(t, nil)
	expectFinding(t, explain(t, k.Service, "").Findings, "", "")

	hosttest.Write(t, k.Host, files{host.PoolDropIn: head + "maxPods: 200"})
	explanation := explain(t, k.Service, "maxPods")
	expectFinding(t, explanation.Findings, "kubelet-restart-pending", "maxPods (110, not 200)")
	if setting := explanation.Settings[0]; !explanation.ReadBack || setting.Value != "200" || setting.Running != "110" {
		t.Errorf("maxPods is explained as %+v", setting)
	}
}

func TestAFlagWithoutAFieldIsComparedWithTheProcess(t *testing.T) {
	k := kubelettest.Start(t, files{extraArgs: flags("--node-ip=192.0.2.2")})
	started := "/usr/bin/kubelet\x00--config=" + host.KubeletConfig + "\x00--config-dir=" + host.DropInDir + "\x00--node-ip=192.0.2.1\x00"
	hosttest.Write(t, k.Host, files{"/proc/101/cmdline": started})
	expectFinding(t, explain(t, k.Service, "").Findings, "kubelet-restart-pending", "its files give: --node-ip;")
}

func TestExplainSaysWhenItCannotAskTheKubelet(t *testing.T) {
	k := kubelettest.Start(t, nil)
	k.Behave(kubelettest.Behaviour{ConfigzStatus: http.StatusForbidden})
	expectFinding(t, explain(t, k.Service, "").Findings, "not-checked", "403 Forbidden; a node may read /configz from Kubernetes 1.33 on")

	k.Behave(kubelettest.Behaviour{})
	hosttest.Write(t, k.Host, files{host.KubeletDir + "/pki/kubelet.crt": ""})
	expectFinding(t, explain(t, k.Service, "").Findings, "not-checked", "certificate is not the kubelet's")
}

func TestExplainShowsNoCredential(t *testing.T) {
	k := kubelettest.Start(t, files{
		host.PoolDropIn: head + "staticPodURL: https://u:hunter2@pods.example\nstaticPodURLHeader: {Authorization: [hunter2]}",
		extraArgs:       flags("--manifest-url-header=Authorization:hunter2b --storage-driver-password=hunter2"),
	})
	explanation := explain(t, k.Service, "")
	text, err := json.Marshal([]any{explanation, explanation.Findings})
	must(t, err)
	if strings.Contains(string(text), "hunter2") || !strings.Contains(string(text), "[redacted]") {
		t.Errorf("explain shows %s", text)
	}
}

func TestAFalseThatAFileSetsIsNotTakenForTheKubeletsDefault(t *testing.T) {
	k := kubelettest.Start(t, files{host.PoolDropIn: head + "failCgroupV1: false"})
	k.Behave(kubelettest.Behaviour{Report: func(settings kubelet.Fields) { settings["failCgroupV1"] = "true" }})
	explanation := explain(t, k.Service, "failCgroupV1")
	if setting := explanation.Settings[0]; setting.Value != "false" || setting.Source != host.PoolDropIn || setting.Running != "true" {
		t.Errorf("failCgroupV1 is explained as %+v", setting)
	}
	expectFinding(t, explanation.Findings, "kubelet-restart-pending", "failCgroupV1 (true, not false)")
}
