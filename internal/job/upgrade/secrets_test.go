package upgrade

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

func TestThePlanHidesWhatConfigImportHides(t *testing.T) {
	cluster := kubeadmConfig("v1.33.4", "")
	withContainer := func(fields string) given {
		return given{objects: strings.Replace(apiServerPod("v1.33.4", ""), "command:", fields+", command:", 1) + cluster}
	}
	withVolume := func(volume string) given {
		return given{objects: coreDNS("containers: [{name: coredns}], volumes: [{name: extra, "+volume+"}]") + cluster}
	}
	for named, g := range map[string]given{
		"KMS_PASSPHRASE": withContainer("env: [{name: KMS_PASSPHRASE, value: hunter2}]"),
		"OTLP_HEADERS":   withContainer("env: [{name: OTEL_EXPORTER_OTLP_HEADERS, value: 'Authorization=Bearer hunter2'}]"),
		"--audit-url":    {objects: apiServerPod("v1.33.4", "'--audit-url=https://log.example/in?token=hunter2'") + cluster},
		"accessKey":      withVolume("csi: {driver: s3, volumeAttributes: {accessKey: hunter2}}"),
		"git.example":    withVolume("gitRepo: {repository: 'https://me:hunter2@git.example/zones'}"),
		"scheduler.extraEnvs.PASS": {
			to: "1.31.4", objects: strings.Replace(kubeadmConfig("v1.30.3", ""), "v1beta4", "v1beta3", 1),
			cluster: "clusterConfiguration: {scheduler: {extraEnvs: [{name: PASS, value: hunter2}]}}",
		},
		"tracing": {
			objects: kubeletConfig(""), files: files{host.KubeletConfig: kubeletHead + "tracing: {endpoint: 'dns://me:hunter2@trace'}\n"},
		},
	} {
		t.Run(named, func(t *testing.T) {
			g.to = cmp.Or(g.to, "1.34.3")
			text := fmt.Sprint(g.plan(t).Findings)
			if strings.Contains(text, "hunter2") || !strings.Contains(text, named) || !strings.Contains(text, "[redacted]") {
				t.Errorf("got %s", text)
			}
		})
	}
}
