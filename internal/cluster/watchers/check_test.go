package watchers

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
)

func serve(t *testing.T, objects ...string) *kube.Client {
	client, err := kube.ForConfig(apistandin.Start(t, objects...).Config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

const leaseOf = "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: %s, name: %s, annotations: {%s}}, spec: {%s}}"

func statusLease(status string) string {
	return fmt.Sprintf(leaseOf, "kubeadm-vsphere", "recover-status", "kubeadm-vsphere.dev/watchers: '"+status+"'", "")
}

func reports(entries string) string { return statusLease(`{"version":1,"reports":{` + entries + `}}`) }

func election(holder, clock string) string {
	spec := "holderIdentity: '" + holder + "', leaseDurationSeconds: 45, renewTime: '2026-03-01T" + clock + ".000000Z'"
	return fmt.Sprintf(leaseOf, "kubeadm-vsphere", "recover-watch", "", spec)
}

// heartbeat sets the cluster's time to noon.
var heartbeat = fmt.Sprintf(leaseOf, "kube-node-lease", "cp-1", "", "renewTime: '2026-03-01T12:00:00.000000Z'")

func TestTheCheckSaysWhyNoWatcherCanAct(t *testing.T) {
	const (
		ready    = `"cp-2":{"time":"2026-03-01T11:59:50Z"}`
		silent   = `"cp-3":{"time":"2026-03-01T11:58:00Z"}`
		troubled = `"cp-1":{"time":"2026-03-01T11:59:50Z","problem":"it is paused","fix":"look"}`
	)
	for name, test := range map[string]struct {
		objects []string
		// want is empty where a watcher can act.
		want string
	}{
		"none has run":                  {nil, "none holds the Lease"},
		"an earlier release leads":      {[]string{election("cp-1_X", "11:59:58")}, ""},
		"an earlier release has died":   {[]string{election("cp-1_X", "11:59:00")}, "none holds the Lease"},
		"an earlier release has ended":  {[]string{election("", "11:59:59")}, "none holds the Lease"},
		"one is ready to take over":     {[]string{election("cp-3_X", "11:58:00"), reports(ready + "," + silent)}, ""},
		"only another one has trouble":  {[]string{election("cp-2_X", "11:59:58"), reports(ready + "," + troubled)}, ""},
		"the leader keeps the rest out": {[]string{election("cp-1_X", "11:59:58"), reports(ready + "," + troubled)}, "cp-1: it is paused"},
		"each has its reason": {
			[]string{reports(silent + "," + troubled)}, "cp-1: it is paused\ncp-3: has not been heard of since 2026-03-01T11:58:00Z",
		},
	} {
		t.Run(name, func(t *testing.T) {
			objects := append(test.objects, heartbeat)
			live, err := serve(t, objects...).Read(t.Context(), kube.Leases)
			if err != nil {
				t.Fatal(err)
			}
			for _, snapshot := range []*kube.Snapshot{live, dump(t, append(objects, kubeadmConfig)...)} {
				findings, err := Check(t.Context(), snapshot, time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC))
				switch {
				case err != nil, (len(findings) == 0) != (test.want == ""):
					t.Errorf("got %v, %v", findings, err)
				case len(findings) > 0 && (findings[0].Check != "watcher-down" || !strings.Contains(findings[0].Message, test.want)):
					t.Errorf("got %+v, want %q", findings, test.want)
				}
			}
		})
	}
}

const kubeadmConfig = "{apiVersion: v1, kind: ConfigMap, metadata: {namespace: kube-system, name: kubeadm-config}, " +
	"data: {ClusterConfiguration: 'kind: ClusterConfiguration'}}"

func dump(t *testing.T, objects ...string) *kube.Snapshot {
	file := filepath.Join(t.TempDir(), "objects.yaml")
	if err := os.WriteFile(file, []byte("---\n"+strings.Join(objects, "\n---\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	snapshot, err := kube.ReadDump(file)
	if err != nil {
		t.Fatal(err)
	}
	return snapshot
}

func TestAPartialDumpProvesNothing(t *testing.T) {
	for _, only := range []string{heartbeat, kubeadmConfig} {
		if findings, err := Check(t.Context(), dump(t, only), time.Now()); err == nil {
			t.Errorf("with only %s, got %v", only, findings)
		}
	}
}
