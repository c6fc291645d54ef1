//go:build realbin

package bundle

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

var realReleases = []string{"v1.31.4", "v1.32.3", "v1.33.4", "v1.34.3"}

// runIn returns all that a program prints, so that a warning cannot pass unseen.
func runIn(t *testing.T, dir, program string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + t.TempDir()}
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// objections returns what kubeadm says about a file, other than that it is fine.
func objections(t *testing.T, version, text string) string {
	t.Helper()
	dir := t.TempDir()
	put(t, dir, "config.yaml", strings.Replace(text, "  bootstrapToken:\n",
		"  bootstrapToken:\n    token: abcdef.0123456789abcdef\n    caCertHashes: [\"sha256:"+strings.Repeat("0", 64)+"\"]\n", 1))
	output, err := runIn(t, dir, testbin.Path(t, version, "kubeadm"), "config", "validate", "--config", "config.yaml")
	if err != nil {
		return output + err.Error()
	}
	return strings.TrimSuffix(output, "ok\n")
}

func TestKubeadmAcceptsEveryExampleWithoutAWarning(t *testing.T) {
	for _, version := range realReleases {
		bundles := map[string]*Bundle{"IPv6 alone": example(t, "dual-stack", atVersion(version), onlyIPv6)}
		for _, name := range examples(t) {
			bundles[name] = example(t, name, atVersion(version))
		}
		for name, b := range bundles {
			t.Run(version+" "+name, func(t *testing.T) {
				judged := 0
				for _, path := range slices.Sorted(maps.Keys(b.Files)) {
					if nodeOf(path) != "" && slices.Contains([]string{"init.yaml", "join.yaml"}, filepath.Base(path)) {
						judged++
						if said := objections(t, version, string(b.Files[path])); said != "" {
							t.Errorf("%s: %s", path, said)
						}
					}
				}
				if judged < 3 {
					t.Errorf("found only %d files", judged)
				}
			})
		}
	}
}

func TestKubeadmWouldObjectToAnUnknownField(t *testing.T) {
	b := example(t, "minimal", atVersion(realReleases[0]))
	for _, version := range realReleases {
		for _, path := range []string{"nodes/cp-1/init.yaml", "nodes/w-1/join.yaml"} {
			if said := objections(t, version, string(b.Files[path])+"nonsense: true\n"); !strings.Contains(said, "nonsense") {
				t.Errorf("%s %s: kubeadm says %q", version, path, said)
			}
		}
	}
}

func TestImagesTxtHoldsWhatKubeadmWillPull(t *testing.T) {
	for _, version := range realReleases {
		for _, name := range []string{"minimal", "air-gapped"} {
			b := example(t, name, atVersion(version))
			output, err := runIn(t, written(t, b), testbin.Path(t, version, "kubeadm"),
				"config", "images", "list", "--config", "nodes/cp-1/init.yaml")
			if err != nil || len(strings.Fields(output)) != 7 {
				t.Fatalf("%v: %s", err, output)
			}
			for image := range strings.Lines(output) {
				if !strings.Contains(string(b.Files[imagesFile]), " "+image) {
					t.Errorf("%s %s: no target is %s", version, name, image)
				}
			}
		}
	}
}

func objectsOf(t *testing.T, text []byte) []string {
	t.Helper()
	documents, err := input.Documents("objects", text)
	must(t, err)
	var objects []string
	for _, document := range documents {
		data, err := document.JSON()
		must(t, err)
		objects = append(objects, string(data))
	}
	return objects
}

func TestKubectlKustomizeGivesTheObjectsOfAddonsYAML(t *testing.T) {
	for _, name := range examples(t) {
		b := example(t, name)
		// Alone, as a GitOps agent may have it.
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(filepath.Join(written(t, b), "addons"))))
		for _, version := range realReleases {
			output, err := runIn(t, dir, testbin.Path(t, version, "kubectl"), "kustomize", ".")
			if err != nil {
				t.Fatalf("%s, kubectl %s: %v: %s", name, version, err, output)
			}
			if diff := cmp.Diff(objectsOf(t, b.Addons()), objectsOf(t, []byte(output))); diff != "" {
				t.Errorf("%s, kubectl %s (-addons.yaml +kubectl):\n%s", name, version, diff)
			}
		}
	}
}

func TestSha256sumReadsTheChecksums(t *testing.T) {
	dir := written(t, example(t, "gitops"))
	output, err := runIn(t, dir, "sha256sum", "--strict", "-c", "SHA256SUMS")
	if err != nil || !strings.Contains(output, "nodes/w-1/join.yaml: OK") {
		t.Errorf("%v: %s", err, output)
	}
}
