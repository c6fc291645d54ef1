package bundle

import (
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
)

// withSecret adds a manifest that holds a Secret between two ConfigMaps.
func withSecret(key, setting string) edit {
	return func(c *bootstrap.Cluster, _ *bootstrap.Topology) {
		c.Manifests = []string{"vpn.yaml"}
		c.Source.Files[c.Source.Path("vpn.yaml")] = []byte(strings.Join([]string{
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: before}}",
			`{apiVersion: v1, kind: Secret, metadata: {name: vpn}, stringData: {key: "` + key + `\n---\n` + key + `\n"}}`,
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: after}, data: {mode: " + setting + "}}",
		}, "\n---\n"))
	}
}

func TestASecretInManifestsIsWrittenButNeverPrinted(t *testing.T) {
	old, b := example(t, "minimal", withSecret("hush-old", "slow")), example(t, "minimal", withSecret("hush-new", "fast"))
	dir := written(t, old)

	var dryRun strings.Builder
	must(t, b.Write(&change.Gate{DryRun: true, Report: &dryRun}, dir))
	_, diffs := differences(t, b, dir)
	for name, output := range map[string]string{"the dry run": dryRun.String(), "the difference": diffs} {
		if strings.Contains(output, "hush") || !strings.Contains(output, "mode: fast") {
			t.Errorf("%s must show the ConfigMap and not the Secret:\n%s", name, output)
		}
	}
	if !strings.Contains(string(onDisk(t, dir)[addonsFile]), "hush-old") {
		t.Error("the written addons lack the Secret")
	}
}

func TestTheReadmeSaysWhetherTheBundleHoldsSecrets(t *testing.T) {
	const clean = "folder. It holds no password, token or key. To change"
	const unfit = "folder. It holds Secrets from `manifests`, so keep it out of git. To change"
	emptied := func(c *bootstrap.Cluster, _ *bootstrap.Topology) {
		c.Source.Files[c.Source.Path("vpn.yaml")] = []byte("{apiVersion: v1, kind: Secret, metadata: {name: vpn}}")
	}
	deleted := func(c *bootstrap.Cluster, _ *bootstrap.Topology) {
		c.Patches = []bootstrap.Patch{{Patch: "{kind: Secret, metadata: {name: vpn}, $patch: delete}"}}
	}
	for name, c := range map[string]struct {
		edits []edit
		want  string
	}{
		"no Secret":                     {nil, clean},
		"an empty Secret":               {[]edit{withSecret("hush", "fast"), emptied}, clean},
		"a Secret":                      {[]edit{withSecret("hush", "fast")}, unfit},
		"a Secret that a patch deletes": {[]edit{withSecret("hush", "fast"), deleted}, unfit},
	} {
		if got := string(example(t, "minimal", c.edits...).Files[readmeFile]); !strings.Contains(got, c.want) {
			t.Errorf("with %s, README.md lacks %q:\n%s", name, c.want, got)
		}
	}
}
