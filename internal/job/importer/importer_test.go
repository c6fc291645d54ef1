package importer

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
)

const password = "Hunter2-Xy"

// load adds files, given as name and text in turn.
func load(t *testing.T, files ...string) *Import {
	t.Helper()
	m := New()
	for file := range slices.Chunk(files, 2) {
		if err := m.AddFile(file[0], []byte(file[1])); err != nil {
			t.Fatal(err)
		}
	}
	return m
}

// outcome is a result as its user reads it.
type outcome struct {
	*testing.T
	Result
	text string
}

func finish(t *testing.T, m *Import) outcome {
	t.Helper()
	result, err := m.Finish()
	if err != nil {
		t.Fatal(err)
	}
	text, err := result.YAML()
	if err != nil {
		t.Fatal(err)
	}
	if all := string(text) + fmt.Sprint(result.Findings); strings.Contains(all, password) {
		t.Errorf("the password is in the output:\n%s", all)
	}
	for _, finding := range result.Findings {
		if finding.Fix == "" || finding.Severity == bootstrap.SeverityError {
			t.Errorf("want a warning with a fix, got %+v", finding)
		}
	}
	return outcome{t, result, string(text)}
}

func imported(t *testing.T, files ...string) outcome { t.Helper(); return finish(t, load(t, files...)) }

// has compares top-level keys of the printed file. A null stands for a key that is absent.
func (o outcome) has(want string) {
	o.Helper()
	var got, wanted map[string]json.RawMessage
	if err := yaml.Unmarshal([]byte(o.text), &got); err != nil {
		o.Fatalf("%v\n%s", err, o.text)
	}
	if err := yaml.Unmarshal([]byte(want), &wanted); err != nil {
		o.Fatal(err)
	}
	for key, value := range wanted {
		if got[key] == nil {
			got[key] = json.RawMessage("null")
		}
		if diff := cmp.Diff(asYAML(value), asYAML(got[key])); diff != "" {
			o.Errorf("%s (-want +got):\n%s", key, diff)
		}
	}
}

// reports compares the subjects of one check's findings.
func (o outcome) reports(check string, want ...string) {
	o.Helper()
	var got []string
	for _, finding := range o.Findings {
		if finding.Check == check {
			got = append(got, finding.Subject)
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		o.Errorf("%s: got %q, want %q", check, got, want)
	}
}

// says looks for a finding whose message and fix hold those texts.
func (o outcome) says(check, subject, message, fix string) {
	o.Helper()
	if !slices.ContainsFunc(o.Findings, func(f bootstrap.Finding) bool {
		return f.Check == check && f.Subject == subject && strings.Contains(f.Message, message) && strings.Contains(f.Fix, fix)
	}) {
		o.Errorf("want %s of %s with %q and the fix %q, got %+v", check, subject, message, fix, o.Findings)
	}
}

func TestWhatCannotBeImportedIsRefusedByName(t *testing.T) {
	for _, c := range []struct{ text, says string }{
		{"", "file: is empty"},
		{"just some words", "file:1: is nothing that can be imported"},
		{"user: me\npassword: " + password, "file:1: is nothing that can be imported"},
		{"config:\n  vcenter: vc.example\n  password: " + password, "helm template"},
		{"global: {imagePullSecrets: []}\nimage: {tag: v1}", "helm template"},
		{"vCenter: {host: vc.example, password: " + password + "}", "helm template"},
		{"vcenter: {server: vc.example}\nreplicaCount: 2", "helm template"},
		{`{"kind": "NodeList"}` + "\n==== START logs for container a of pod b/c ====", "cluster-info dump"},
		{"KUBELET_EXTRA_ARGS=" + strings.Repeat("--v 1 ", 2001), "more than the limit of 2000 settings"},
		{"apiVersion: kubeadm.k8s.io/v1alpha2\nkind: MasterConfiguration", "kubeadm config migrate"},
		{"apiVersion: kubeadm-vsphere.dev/v1alpha1\nkind: Cluster", "already"},
		{"apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: many", "maxPods has a value of the wrong type"},
		{kubeletHead + strings.Repeat("key: 1\n", 2000), "more than the limit of 2000 settings"},
		{"[Global]\npassword = \"" + password + `\q"`, "file:2:"},
	} {
		err := New().AddFile("file", []byte(c.text))
		if !diag.IsInput(err) || !strings.Contains(err.Error(), c.says) || strings.Contains(err.Error(), password) {
			t.Errorf("%q: got %v, want wrong input that says %q", c.text, err, c.says)
		}
	}
}

func TestTheFirstOfTwoSourcesCountsAndTheOtherIsReported(t *testing.T) {
	const file = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nclusterName: %s\ndns: {imageTag: %s}\n"
	o := imported(t, "a.yaml", fmt.Sprintf(file, "one", "v1"), "b.yaml", fmt.Sprintf(file, "two", "v2"))
	o.has(`{name: one, clusterConfiguration: {dns: {imageTag: v1}}}`)
	o.reports("not-imported", "name", "clusterConfiguration.dns.imageTag")
	o.says("not-imported", "clusterConfiguration.dns.imageTag", "is set in b.yaml", "check which of the two is in use")
}

func FuzzAnyFileGivesAResultThatParsesOrAClearRefusal(f *testing.F) {
	for _, seed := range []string{
		inTreeFile, csiFile, oldKubeadmFile, providerManifests, storedKubelet, `KUBELET_EXTRA_ARGS="--max-pods 9"`,
		`{"kubeletconfig":{}}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		m := New()
		if err := m.AddFile("file", []byte(text)); err != nil {
			if !diag.IsInput(err) {
				t.Fatalf("not reported as wrong input: %v", err)
			}
			return
		}
		result, err := m.Finish()
		if err != nil {
			t.Fatal(err)
		}
		printed, err := result.YAML()
		if err != nil {
			t.Fatal(err)
		}
		if _, err := input.OneDocument("cluster.yaml", printed); err != nil {
			t.Fatalf("%v\n%s", err, printed)
		}
	})
}
