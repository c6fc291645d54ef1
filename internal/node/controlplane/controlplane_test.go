package controlplane

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func config(t *testing.T, text string) *Config {
	t.Helper()
	c, err := ParseConfig(ConfigName, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func expectYAML(t *testing.T, c *Config, err error, want string) {
	t.Helper()
	got, marshalErr := c.Marshal()
	if diff := cmp.Diff(want, string(got)); diff != "" || err != nil || marshalErr != nil {
		t.Errorf("%v %v\n%s", err, marshalErr, diff)
	}
}

func TestArgsAreWrittenInTheShapeOfTheAPIVersionAndStayText(t *testing.T) {
	old := config(t, "apiVersion: kubeadm.k8s.io/v1beta3\ncontrollerManager: {}\n")
	expectYAML(t, old, old.SetArgs(Etcd, Args{{"quota", "8"}, {"pprof", "no"}}),
		"apiVersion: kubeadm.k8s.io/v1beta3\ncontrollerManager: {}\netcd:\n  local:\n    extraArgs:\n      pprof: \"no\"\n      quota: \"8\"\n")

	current := config(t, "apiVersion: kubeadm.k8s.io/v1beta4\nscheduler: {}\n")
	expectYAML(t, current, current.SetArgs(Scheduler, Args{{"v", "2"}}),
		"apiVersion: kubeadm.k8s.io/v1beta4\nscheduler:\n  extraArgs:\n  - name: v\n    value: \"2\"\n")

	if err := old.SetArgs(APIServer, Args{{"a", "1"}, {"a", "2"}}); err == nil || !strings.Contains(err.Error(), "--a twice") {
		t.Errorf("a repeated flag in a map: %v", err)
	}
}

func TestConvertKeepsOrderAndRepeats(t *testing.T) {
	c := config(t, `apiVersion: kubeadm.k8s.io/v1beta3
apiServer:
  timeoutForControlPlane: 4m0s
  extraArgs: [{name: z, value: "1"}, {name: a, value: x}, {name: z, value: "2"}]
scheduler:
  extraArgs:
    v: 2
    profiling: "false"
`)
	if !c.Misshapen(APIServer) || !c.Misshapen(Scheduler) || c.Misshapen(Etcd) {
		t.Error("kubeadm reads neither a list under v1beta3 nor a bare number, and nothing else is wrong")
	}
	expectYAML(t, c, c.Convert(), `apiVersion: kubeadm.k8s.io/v1beta4
apiServer:
  extraArgs: [{name: z, value: "1"}, {name: a, value: x}, {name: z, value: "2"}]
scheduler:
  extraArgs:
  - name: v
    value: "2"
  - name: profiling
    value: "false"
`)
}

const controllerManager = `kind: Pod
spec:
  containers:
  - name: kube-controller-manager
    image: mirror.example:5000/kube-controller-manager:v1.29.4
    command:
    - kube-controller-manager
    - --cloud-provider
    - vsphere
    - --cloud-config=/etc/vsphere.conf
    volumeMounts:
    - {name: cloud, mountPath: /etc/vsphere.conf}
    - {name: certs, mountPath: /pki}
  futureField: kept # as is this
  volumes:
  - {name: cloud, hostPath: {path: /etc/vsphere.conf}}
  - {name: certs, hostPath: {path: /pki}}
`

func TestEditingAManifestChangesOnlyFlagsAndOneVolume(t *testing.T) {
	m, err := ParseManifest(ControllerManager, []byte("\ufeff"+strings.ReplaceAll(controllerManager, "\n", "\r\n")))
	if err != nil {
		t.Fatal(err)
	}
	got, err := m.Edit(m.Args().Without("cloud-config").With("cloud-provider", "external"), "/etc/vsphere.conf")
	want := `kind: Pod
spec:
  containers:
  - name: kube-controller-manager
    image: mirror.example:5000/kube-controller-manager:v1.29.4
    command:
    - kube-controller-manager
    - --cloud-provider=external
    volumeMounts:
    - {name: certs, mountPath: /pki}
  futureField: kept # as is this
  volumes:
  - {name: certs, hostPath: {path: /pki}}
`
	if diff := cmp.Diff(want, string(got)); diff != "" || err != nil || m.Version().String() != "1.29.4" {
		t.Errorf("%v, version %v\n%s", err, m.Version(), diff)
	}
}

func TestAFileIsUnmountedByItsPathInTheContainer(t *testing.T) {
	const sidecar = "  - {name: sidecar, volumeMounts: [{name: %s, mountPath: /x}]}\n  futureField"
	for text, mentions := range map[string]int{
		strings.Replace(controllerManager, "{path: /etc/vsphere.conf}", "{path: /srv/vsphere.conf}", 1): 0,
		strings.Replace(controllerManager, "  futureField", fmt.Sprintf(sidecar, "certs"), 1):           0,
		strings.Replace(controllerManager, "  futureField", fmt.Sprintf(sidecar, "cloud"), 1):           2,
	} {
		m, err := ParseManifest(ControllerManager, []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := m.Edit(nil, "/etc/vsphere.conf"); err != nil || strings.Count(string(got), "name: cloud") != mentions {
			t.Errorf("want the volume named %d times, got %v and\n%s", mentions, err, got)
		}
	}
}

func TestAFlagGoesWithItsLastItem(t *testing.T) {
	args := ParseArgs([]string{"etcd", "--gates=A=true, B=false", "--quiet", "-v", "2"})
	if diff := cmp.Diff(Args{{"gates", "A=true"}, {"quiet", "true"}, {"v", "2"}}, args.WithoutItem("gates", "B")); diff != "" {
		t.Error(diff)
	}
	if args.WithoutItem("gates", "A").WithoutItem("gates", "B").Has("gates") {
		t.Error("an empty list is left")
	}
}

func FuzzConfig(f *testing.F) {
	f.Add("apiVersion: kubeadm.k8s.io/v1beta3\napiServer: {extraArgs: {a: b}}\n")
	f.Add("apiServer: {extraArgs: [7, {name: [x]}], extraVolumes: 3}\nscheduler: []\netcd: text\nfeatureGates: [a]")
	f.Add("a: &a {extraArgs: [{name: x}]}\napiServer: *a\n")
	f.Fuzz(func(t *testing.T, text string) {
		c, err := ParseConfig(ConfigName, []byte(text))
		if err != nil {
			return
		}
		c.Unmount(APIServer, "/x")
		c.Gates()
		if _, err := c.Update(EmptyConfig(), c.Copy()); err == nil && c.Convert() == nil && c.Misshapen(APIServer) {
			t.Error("extraArgs has the wrong shape after Convert")
		}
	})
}

func FuzzManifest(f *testing.F) {
	f.Add(controllerManager)
	f.Add("Spec: {Containers: [{args: [--a]}]}")
	f.Fuzz(func(t *testing.T, text string) {
		m, err := ParseManifest(Scheduler, []byte(text))
		if err != nil {
			return
		}
		if edited, err := m.Edit(Args{{"v", "2"}}, "/x"); err == nil && !strings.Contains(string(edited), "--v=2") {
			t.Errorf("the flag is missing:\n%s", edited)
		}
	})
}
