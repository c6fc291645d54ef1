package bundle

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
)

// withFile lists one file in controlPlane.files.
func withFile(name, content string) edit {
	return func(c *bootstrap.Cluster, _ *bootstrap.Topology) {
		c.ControlPlane.Files = &[]string{"policies/" + name}
		c.Source.Files[c.Source.Path("policies/"+name)] = []byte(content)
	}
}

func withClusterConfiguration(json string) edit {
	return func(c *bootstrap.Cluster, _ *bootstrap.Topology) { c.ClusterConfiguration = []byte(json) }
}

const namesPolicy = `{"extraArgs": [{"name": "%s", "value": "/etc/kubernetes/vsphere/files/policy.yaml"}]}`

var apiServerAndEtcdNamePolicy = withClusterConfiguration(fmt.Sprintf(
	`{"apiServer": `+namesPolicy+`, "etcd": {"local": `+namesPolicy+`}}`, "audit-policy-file", "client-crl-file"))

func TestControlPlaneFilesReachControlPlanesAndThePodsThatNameThem(t *testing.T) {
	built := example(t, "minimal", withFile("policy.yaml", "a: b\n"), apiServerAndEtcdNamePolicy)
	if len(built.Findings) > 0 {
		t.Errorf("findings: %v", built.Findings)
	}
	opened, err := Open(written(t, built))
	must(t, err)
	var paths []string
	for path := range opened.Files {
		if strings.Contains(path, "files") {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	want := []string{
		"nodes/cp-1/files/policy.yaml", "nodes/cp-1/patches/etcd_files+strategic.yaml", "nodes/cp-1/patches/kube-apiserver_files+strategic.yaml",
	}
	if !slices.Equal(paths, want) {
		t.Fatalf("got %q, want %q", paths, want)
	}
	const annotation = "metadata:\n  annotations:\n    kubeadm-vsphere.dev/files-sha256: " +
		"5c21ffa72a9dc25c7badf3113ecc89af178d847cc35543d1cd7a1d1ab4fa978c\n"
	if got := string(opened.Files[want[2]]); got != annotation {
		t.Errorf("the API server's patch is:\n%s", got)
	}
	if got := string(opened.Files[want[1]]); !strings.HasPrefix(got, annotation) || !strings.Contains(got, "readOnly: true") {
		t.Errorf("etcd's patch is:\n%s", got)
	}
	if got := opened.Templates.Pools["control-plane"].Files["files/policy.yaml"]; got != "a: b\n" {
		t.Errorf("a control plane that joins later gets %q", got)
	}
	if n := strings.Count(opened.Templates.ClusterConfiguration, "mountPath: /etc/kubernetes/vsphere/files\n"); n != 3 {
		t.Errorf("%d components mount the folder:\n%s", n, opened.Templates.ClusterConfiguration)
	}
}

func TestWhatRenderingFindsInControlPlaneFiles(t *testing.T) {
	for want, file := range map[string]edit{
		"path-not-mounted etcd, path-not-mounted kube-apiserver": withFile("polcy.yaml", "a: b\n"),
		"secret-in-files policy.yaml":                            withFile("policy.yaml", "token: hush\n"),
	} {
		findings := example(t, "minimal", file, apiServerAndEtcdNamePolicy).Findings
		var got []string
		for _, finding := range findings {
			got = append(got, finding.Check+" "+finding.Subject)
		}
		if strings.Join(got, ", ") != want || strings.Contains(fmt.Sprint(findings), "hush") {
			t.Errorf("got %v, want %s", findings, want)
		}
	}
}

func TestAnIgnoredSecretInFilesIsNeverPrinted(t *testing.T) {
	old, b := example(t, "minimal", withFile("hook", "token: hush-old\n")), example(t, "minimal", withFile("hook", "token: hush-new\n"))
	dir := written(t, old)
	var dryRun strings.Builder
	must(t, b.Write(&change.Gate{DryRun: true, Report: &dryRun}, dir))
	_, diffs := differences(t, b, dir)
	if output := dryRun.String() + diffs; strings.Contains(output, "hush") || !strings.Contains(output, "files/hook") {
		t.Errorf("the file must be named, and not shown:\n%s", output)
	}
	if readme := string(b.Files[readmeFile]); !strings.Contains(readme, "It holds secrets from `controlPlane.files`") {
		t.Errorf("README.md does not warn:\n%s", readme)
	}
}
