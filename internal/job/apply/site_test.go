//go:build realbin

package apply_test

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cli"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

const (
	oldPassword = "Hand-Made-Pass-9"
	newPassword = `Next"Pass#2`

	csiDeployment = "Deployment vmware-system-csi/vsphere-csi-controller"
	csiLogin      = "Secret vmware-system-csi/vsphere-config-secret"
)

// site is a real API server that holds what kubeadm leaves behind, a simulated vCenter, and a working folder.
// No controller and no kubelet runs.
type site struct {
	*testing.T
	dir, kubeconfig string
	client          *kube.Client
	vcenter         *vcsim.Server
}

func siteVMs() []vcsim.VM {
	return []vcsim.VM{
		{Path: folder + "/cp-1", NICs: vcsim.On("k8s", "192.0.2.11/24")},
		{Path: folder + "/w-1", NICs: vcsim.On("k8s", "192.0.2.21/24")},
		{Path: folder + "/w-2", NICs: vcsim.On("k8s", "192.0.2.22/24")},
	}
}

func newSite(t *testing.T) *site {
	s := &site{T: t, dir: t.TempDir(), kubeconfig: testbin.APIServer(t)}
	var err error
	s.client, err = kube.Connect(s.kubeconfig, "")
	s.must(err)
	s.vcenter = vcsim.Run(t, vcsim.Config{VMs: siteVMs()})
	s.setKubeadmConfig("prod", "192.0.2.100")
	s.addNode("cp-1", s.providerID("cp-1"))
	s.addNode("w-1", s.providerID("w-1"))
	s.create("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: kube-system}}")
	s.setPassword(vcsim.Password)
	s.configure("")
	return s
}

// step runs a subtest on the same site.
func (s *site) step(name string, test func(s *site)) {
	s.Run(name, func(t *testing.T) {
		inner := *s
		inner.T = t
		test(&inner)
	})
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) write(name, content string) string {
	path := filepath.Join(s.dir, name)
	s.must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (s *site) setPassword(password string) {
	s.write("login.yaml", fmt.Sprintf("user: %s\npassword: '%s'\n", vcsim.User, password))
}

// configure writes the smallest cluster.yaml with some top-level keys replaced.
func (s *site) configure(keys string) {
	var fields, replaced map[string]any
	s.must(yaml.Unmarshal(fmt.Appendf(nil, `
apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
vcenters: [{server: "%s", thumbprint: "%s", folders: [%s], credentialsFile: login.yaml}]
controlPlane: {endpoint: 192.0.2.100}
pools: [{name: cp, role: control-plane, vms: ["cp-*"]}, {name: workers, vms: ["w-*"]}]
`, s.vcenter.Address(), s.vcenter.Thumbprint(), folder), &fields))
	s.must(yaml.Unmarshal([]byte(keys), &replaced))
	maps.Copy(fields, replaced)
	text, err := yaml.Marshal(fields)
	s.must(err)
	s.write("cluster.yaml", string(text))
}

func (s *site) providerID(vm string) string { return "vsphere://" + s.vcenter.UUID(folder+"/"+vm) }

func (s *site) kubectl(stdin string, args ...string) string {
	s.Helper()
	cmd := exec.CommandContext(s.Context(), testbin.Path(s, testbin.Latest, "kubectl"),
		append([]string{"--kubeconfig", s.kubeconfig, "--cache-dir", filepath.Join(s.dir, "cache")}, args...)...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	output, err := cmd.Output()
	if err != nil {
		s.Fatalf("kubectl %s: %v\n%s", args, err, &stderr)
	}
	return string(output)
}

// create applies objects as an administrator would by hand.
func (s *site) create(objects string) {
	s.Helper()
	s.kubectl("---\n"+objects, "apply", "--validate=false", "-f", "-")
}

// get returns a JSONPath of an object such as "Secret kube-system/name", or nothing if there is no such object.
func (s *site) get(object, path string) string {
	s.Helper()
	kind, name, _ := strings.Cut(object, " ")
	args := []string{"get", kind, name}
	if namespace, name, namespaced := strings.Cut(name, "/"); namespaced {
		args = []string{"get", kind, name, "-n", namespace}
	}
	return s.kubectl("", append(args, "--ignore-not-found", "-o", "jsonpath="+path)...)
}

func (s *site) has(object string) bool { return s.get(object, "{.metadata.uid}") != "" }

func (s *site) setKubeadmConfig(name, endpoint string) {
	s.create(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system},
  data: {ClusterConfiguration: "{clusterName: %s, controlPlaneEndpoint: '%s'}"}}`, name, endpoint))
}

func (s *site) addNode(name, providerID string) {
	s.create(fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s}, spec: {providerID: "%s"}}`, name, providerID))
}

// command runs the program, and sees that it prints no password unless that is its job.
func (s *site) command(stdin string, args ...string) (exit int, stdout, stderr string) {
	s.Helper()
	if !slices.Contains(args, "--bundle") {
		args = append(args, "--config", filepath.Join(s.dir, "cluster.yaml"))
	}
	var out, errs bytes.Buffer
	exit = cli.Run(s.Context(), cli.Streams{In: strings.NewReader(stdin), Out: &out, Err: &errs}, append(args, "--kubeconfig", s.kubeconfig))
	printed := out.String() + errs.String()
	for _, password := range []string{vcsim.Password, oldPassword, newPassword, "Pass#2"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(password))
		if args[0] != "secrets" && (strings.Contains(printed, password) || strings.Contains(printed, encoded)) {
			s.Errorf("%s printed a password:\n%s", args, printed)
		}
	}
	return exit, out.String(), errs.String()
}

// result is what apply -o json prints.
type result struct {
	Changed  bool
	Changes  []phases.ClusterChange
	Findings bootstrap.Findings
}

func (s *site) applyExpecting(wantExit int, args ...string) (r result) {
	s.Helper()
	exit, stdout, stderr := s.command("", append([]string{"apply", "--yes", "-o", "json"}, args...)...)
	if exit != wantExit {
		s.Fatalf("apply %s: exit status %d, want %d\n%s%s", args, exit, wantExit, stdout, stderr)
	}
	s.must(json.Unmarshal([]byte(stdout), &r))
	return r
}

func (s *site) apply(args ...string) result {
	s.Helper()
	return s.applyExpecting(0, args...)
}

// refused wants one error from that check, and the cluster untouched.
func (s *site) refused(check, text string, args ...string) {
	s.Helper()
	before := s.writes()
	r := s.applyExpecting(1, args...)
	if r.Findings.Count(bootstrap.SeverityError) != 1 || !strings.Contains(r.finding(check), text) {
		s.Errorf("got %+v, want one error %s with %q", r.Findings, check, text)
	}
	equal(s, s.writes(), before)
}

// fails wants an exit status and a text, and the cluster untouched.
func (s *site) fails(wantExit int, text string, args ...string) {
	s.Helper()
	before := s.writes()
	if exit, stdout, stderr := s.command("", append([]string{"apply"}, args...)...); exit != wantExit || !strings.Contains(stderr, text) {
		s.Errorf("exit status %d, want %d and %q\n%s%s", exit, wantExit, text, stdout, stderr)
	}
	equal(s, s.writes(), before)
}

// writes differs after any write to an object of a kind that apply touches first or last.
func (s *site) writes() string {
	// The API server writes these two itself, some time after it starts.
	const others = "--field-selector=metadata.name!=extension-apiserver-authentication," +
		"metadata.name!=kube-apiserver-legacy-service-account-token-tracking"
	return s.kubectl("", "get", "namespaces,nodes,secrets,configmaps,daemonsets,deployments", "-A", others, "-o",
		`jsonpath={range .items[*]}{.metadata.name} {.metadata.resourceVersion}{"\n"}{end}`)
}

func (r result) steps() (steps []string) {
	for _, change := range r.Changes {
		steps = append(steps, change.Action+" "+change.Subject)
	}
	return steps
}

func (r result) diff(subject string) string {
	for _, change := range r.Changes {
		if change.Subject == subject {
			return change.Diff
		}
	}
	return "no change to " + subject
}

// finding returns the text of every finding of a check.
func (r result) finding(check string) (text string) {
	for _, f := range r.Findings {
		if f.Check == check {
			text += f.Subject + " " + f.Message + "; " + f.Fix + "\n"
		}
	}
	return text
}

func (s *site) wantText(got string, texts ...string) {
	s.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			s.Errorf("lacks %q:\n%s", text, got)
		}
	}
}
