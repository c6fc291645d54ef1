package phases

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestUpgradePlanTakesNoLookalikeForTheProvider(t *testing.T) {
	dump := filepath.Join(t.TempDir(), "objects.yaml")
	err := os.WriteFile(dump, []byte(`{apiVersion: v1, kind: Node, metadata: {name: cp-1}, status: {nodeInfo: {kubeletVersion: v1.33.4}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: copy, namespace: a-team}, spec: {containers: [{image: "cloud-provider-vsphere:v1.20.0"}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: real, namespace: kube-system}, spec: {containers: [{image: "cloud-provider-vsphere:v1.33.1"}]}}
`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	r := &UpgradePlanRun{Objects: dump, To: "v1.34.3"}
	if err := UpgradePlan().Run(t.Context(), r, io.Discard); r.Result == nil {
		t.Fatal(err)
	}
	if addons := fmt.Sprint(r.Result.Addons); !strings.Contains(addons, "v1.33.1") {
		t.Errorf("got %s", addons)
	}
}
