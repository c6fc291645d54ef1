package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

// commandCase is one way to run a command in a scene.
type commandCase struct {
	// args starts with the command's path.
	args string
	// refusal is the check with which it refuses another cluster. It is empty for a command that changes no cluster or node.
	refusal string
	// idle says that a dry run of it finds nothing to change in the scene, and asks that a real run asks first.
	idle, asks bool
	// serves marks a command that runs until it is stopped, and static one that reads nothing and so cannot fail half way.
	serves, static bool
	// machines marks a command that refuses every cluster without machines, such as the scene's. machines_realbin_test.go runs it.
	machines bool
}

const wrongCluster, nodeInUse = "wrong-cluster", "node-in-use"

// everyCommand must have a row for each command of the program.
var everyCommand = []commandCase{
	{args: "up", refusal: nodeInUse, asks: true},
	{args: "plan", refusal: nodeInUse},
	{args: "host report", refusal: nodeInUse, idle: true},
	{args: "certs renew", refusal: nodeInUse, asks: true},
	{args: "host certs renew --all", refusal: nodeInUse, asks: true},
	{args: "host certs sign --certificate w-1.crt", refusal: nodeInUse},
	{args: "host pull", refusal: nodeInUse},
	{args: "host units", refusal: nodeInUse},
	{args: "host watcher-kubeconfig", refusal: wrongCluster},
	{args: "host prepare", refusal: wrongCluster},
	{args: "prepare", refusal: nodeInUse},
	{args: "init", refusal: nodeInUse},
	{args: "join", refusal: nodeInUse},
	{args: "token", refusal: wrongCluster},
	{args: "token --control-plane", refusal: wrongCluster},
	{args: "kubeconfig --context stand-in", refusal: wrongCluster},
	{args: "backup --out new.tar.gz", refusal: wrongCluster},
	{args: "host backup --out new.tar.gz", refusal: wrongCluster},
	{args: "restore prod.tar.gz", refusal: wrongCluster},
	{args: "apply", refusal: wrongCluster, asks: true},
	{args: "apply --secrets-only", refusal: wrongCluster, asks: true},
	{args: "kubelet apply -f change.yaml", refusal: wrongCluster},
	{args: "kubelet flags", refusal: wrongCluster, idle: true},
	{args: "kubelet rollback --interrupted", refusal: wrongCluster, idle: true},
	{args: "kubelet rollout --ignore-checks kubelet-node-not-ready", refusal: wrongCluster, asks: true},
	{args: "kubelet agent", refusal: wrongCluster, serves: true},
	{args: "kubelet agent --install", refusal: wrongCluster},
	{args: "control-plane apply", refusal: nodeInUse, idle: true},
	{args: "control-plane rollback", refusal: wrongCluster, idle: true},
	{args: "encryption rotate --context stand-in", refusal: nodeInUse, asks: true},
	{args: "encryption add-key", refusal: nodeInUse},
	{args: "encryption use-key", refusal: nodeInUse},
	{args: "encryption rewrite", refusal: nodeInUse},
	{args: "encryption retire-key", refusal: nodeInUse, idle: true},
	{args: "upgrade apply", refusal: wrongCluster, asks: true},
	{args: "upgrade node", refusal: wrongCluster, asks: true},
	{args: "upgrade restore", refusal: wrongCluster, asks: true},
	{args: "recover w-1", refusal: wrongCluster, asks: true},
	{args: "recover --undo cp-1", refusal: wrongCluster, idle: true},
	{args: "recover --watch", refusal: wrongCluster, serves: true},
	{args: "remove w-1", refusal: wrongCluster, asks: true},
	{args: "remove w-1 --destroy", refusal: "vm-not-ours", machines: true},
	{args: "replace w-1", refusal: "vm-not-ours", machines: true},
	{args: "down --confirm prod", refusal: "vm-not-ours", machines: true},
	{args: "reset cp-1 --abandon-init", refusal: wrongCluster, asks: true},
	{args: "host reset", refusal: wrongCluster, asks: true},
	{args: "migrate --ignore-checks node-outside-scope", refusal: wrongCluster, asks: true},
	{args: "migrate node", refusal: wrongCluster, asks: true},

	{args: "render"},
	{args: "discover --save topology.yaml"},
	{args: "check", idle: true},
	{args: "check --print-roles", idle: true},
	{args: "certs", idle: true},
	{args: "host certs", idle: true},
	{args: "host restore", idle: true},
	{args: "images", idle: true},
	{args: "secrets", idle: true},
	// The scene's cluster runs no pods.
	{args: "doctor --ignore-checks cloud-provider-missing,node-outside-scope,control-plane-unhealthy,kube-proxy-down,dns-down", idle: true},
	{args: "host probe API-SERVER", idle: true},
	{args: "status --context stand-in --ignore-checks node-not-ready," +
		"cloud-provider-missing,node-outside-scope,control-plane-unhealthy,kube-proxy-down,dns-down", idle: true},
	{args: "kubelet explain", idle: true},
	{args: "kubelet status", idle: true},
	{args: "upgrade plan --to v1.34.4", idle: true},
	{args: "config init --folder /dc1/vm/prod", idle: true},
	{args: "config import --from-cluster", idle: true},
	{args: "config schema", idle: true, static: true},
	{args: "check --list", idle: true, static: true},
	{args: "version", idle: true, static: true},
	{args: "man pages", static: true},
	{args: "demo", serves: true, static: true},
}

func TestTheTableHasEveryCommand(t *testing.T) {
	root := newApp(Streams{In: strings.NewReader(""), Out: io.Discard, Err: io.Discard}, outputFlags{}).rootCommand()
	listed := map[*cobra.Command]bool{}
	for _, c := range everyCommand {
		command, _, err := root.Find(strings.Fields(c.args))
		must(t, err)
		listed[command] = true
	}
	var visit func(*cobra.Command)
	visit = func(command *cobra.Command) {
		// `phase NAME` runs its parent's required phases, which hold the guards.
		// `host run` only starts another command.
		indirect := command.Name() == "phase" || command.CommandPath() == "kubeadm-vsphere host run"
		if !listed[command] && command.Runnable() && command.Annotations[onlyHelps] == "" && !indirect {
			t.Errorf("%s is not in everyCommand, so no test holds it to the guards or to JSON", command.CommandPath())
		}
		for _, child := range command.Commands() {
			visit(child)
		}
	}
	visit(root)
}

// A command that the table calls harmless runs too, so that a wrong row cannot hide a write.
func TestNoCommandChangesAnotherCluster(t *testing.T) {
	s := newScene(t, "staging")
	before := s.state()
	for _, c := range everyCommand {
		t.Run(c.args, func(t *testing.T) {
			result := s.run(t, "", c.args+" --yes -o json --timeout 1m")
			if c.refusal != "" {
				result.expect(t, exitFindings, `"check": "`+c.refusal+`"`)
			}
			if diff := cmp.Diff(before, s.state()); diff != "" {
				t.Errorf("it changed the other cluster or its node (-before +after):\n%s", diff)
			}
		})
	}
}

func TestWithoutMachinesNoVMIsChanged(t *testing.T) {
	s := newScene(t, "prod")
	for _, c := range everyCommand {
		if c.machines {
			s.run(t, "", c.args+" --yes").expect(t, exitFindings, "vm-not-ours", "no pool of cluster.yaml has machines")
		}
	}
	s.run(t, "", "up --yes --vms-only").expect(t, exitWrongInput, "needs a pool with machines")
	s.run(t, "", "remove w-1 --yes").expect(t, exitFine, "is safe to destroy")
	if writes := s.vcenter.Writes(); len(writes) > 0 {
		t.Errorf("vCenter got %+v", writes)
	}
}

func TestACommandOnANodeRefusesTheKubeconfigOfAnotherCluster(t *testing.T) {
	s := newScene(t, "prod")
	before := s.state()
	for _, args := range []string{"upgrade apply", "upgrade node", "upgrade restore", "migrate node", "kubelet agent"} {
		s.run(t, "", args+" --yes --kubeconfig "+s.clusters["staging"].Kubeconfig).expect(t, exitFindings, wrongCluster)
	}
	if diff := cmp.Diff(before, s.state()); diff != "" {
		t.Errorf("(-before +after):\n%s", diff)
	}
}

func TestNeitherATypoNorALeftOverAdminConfTurnsTheGuardOff(t *testing.T) {
	s := newScene(t, "staging")
	must(t, errors.Join(s.node.Remove(host.APIServerManifest), s.node.Remove(host.CAKey)))
	credentials, err := s.node.ReadFile(host.AdminKubeconfig)
	must(t, err)
	hosttest.Write(t, s.node, map[string]string{
		host.AdminKubeconfig: strings.Replace(string(credentials), s.endpoint("staging"), s.endpoint("prod"), 1),
	})
	s.run(t, "", "kubelet apply -f change.yaml").expect(t, exitFindings, wrongCluster)

	config, err := os.ReadFile("cluster.yaml")
	must(t, err)
	must(t, os.WriteFile("cluster.yaml", append(config, "gitOsp: true\n"...), 0o600))
	s.run(t, "", "token").expect(t, exitWrongInput, "gitOsp")
	must(t, os.WriteFile("cluster.yaml", []byte("{apiVersion: kind.x-k8s.io/v1alpha4, kind: Cluster}"), 0o600))
	s.run(t, "", "token --dry-run").expect(t, exitFine)
}

// The watcher's account may not read kubeadm-config, and its kubeconfig may name the API server otherwise than the endpoint does.
func TestAClusterThatShowsNoOtherSignIsKnownByItsVMs(t *testing.T) {
	s := newScene(t, "prod")
	config, err := os.ReadFile("cluster.yaml")
	must(t, err)
	must(t, os.WriteFile("cluster.yaml", bytes.Replace(config, []byte(s.endpoint("prod")), []byte("localhost:1"), 1), 0o600))
	for name, exit := range map[string]int{"prod": exitFine, "staging": exitFindings} {
		client, err := kube.ForConfig(s.clusters[name].Config)
		must(t, err)
		must(t, client.CoreV1().ConfigMaps("kube-system").Delete(t.Context(), "kubeadm-config", metav1.DeleteOptions{}))
		s.run(t, "", "recover w-1 --dry-run --kubeconfig "+s.clusters[name].Kubeconfig).expect(t, exit)
	}
}

func TestApplyJudgesABundlesPlanAgain(t *testing.T) {
	s := newScene(t, "prod")
	config, err := os.ReadFile("cluster.yaml")
	must(t, err)
	must(t, os.WriteFile("cluster.yaml", bytes.Replace(config, []byte("[/dc1/vm/prod]"), []byte("[/dc1/vm/prod, /dc1/vm/lost]"), 1), 0o600))
	s.run(t, "", "render --ignore-checks vm-powered-off").expect(t, exitFine)
	s.run(t, "", "apply --bundle bundle --dry-run").expect(t, exitFindings, "vm-powered-off")
	s.run(t, "", "apply --bundle bundle --dry-run --ignore-checks vm-powered-off").expect(t, exitFine)
}

func TestNoDryRunIsSilent(t *testing.T) {
	s := newScene(t, "prod")
	for _, c := range everyCommand {
		if c.serves || c.machines {
			continue
		}
		t.Run(c.args, func(t *testing.T) {
			result := s.run(t, "", c.args+" --dry-run")
			if result.stdout == "" {
				t.Errorf("it prints no result, and on standard error %q", result.stderr)
			}
			if !c.idle && strings.Contains(result.stdout+result.stderr, "Nothing would change") {
				t.Errorf("it denies its changes:\n%s", result.stdout)
			}
		})
	}
}

func TestADryRunWithNothingLeftToDoSaysSo(t *testing.T) {
	s := newScene(t, "prod")
	for _, args := range []string{"kubelet rollout --pool general --timeout 1m", "man pages"} {
		s.run(t, "", args+" --yes").expect(t, exitFine)
		s.run(t, "", args+" --dry-run").expect(t, exitFine, "Nothing would change.")
	}
}

func TestEveryPromptNamesTheCluster(t *testing.T) {
	s := newScene(t, "prod")
	for _, c := range everyCommand {
		if c.asks {
			t.Run(c.args, func(t *testing.T) {
				s.run(t, "n\n", c.args).expect(t, exitUnfinished, "Cluster prod at "+s.endpoint("prod")+": ", "not confirmed")
			})
		}
	}
}

// object is what every command prints with -o json.
type object struct {
	Findings *bootstrap.Findings
	Pending  *bool
	Error    *errorObject
	// fields names all that it has.
	fields []string
}

// expectObject wants that exit status, and exactly one object whose common fields fit it.
func (o outcome) expectObject(t *testing.T, exit int) (got object) {
	t.Helper()
	o.expect(t, exit)
	var fields map[string]json.RawMessage
	if err := errors.Join(json.Unmarshal([]byte(o.stdout), &fields), json.Unmarshal([]byte(o.stdout), &got)); err != nil {
		t.Fatalf("standard output is not one object: %v\n%s", err, o.stdout)
	}
	got.fields = slices.Sorted(maps.Keys(fields))
	switch {
	case got.Findings == nil:
		t.Fatalf("no list of findings:\n%s", o.stdout)
	case (got.Error != nil) != (exit >= exitWrongInput), got.Error != nil && (got.Error.Message == "" || got.Error.Fix == ""):
		t.Errorf("exit status %d with the error %+v", exit, got.Error)
	case exit < exitWrongInput && (got.Findings.Err() != nil) != (exit == exitFindings):
		t.Errorf("exit status %d with the findings %+v", exit, got.Findings)
	}
	return got
}

func TestEveryCommandPrintsOneObjectOnEveryExitStatus(t *testing.T) {
	page, err := os.ReadFile("../../docs/json.md")
	must(t, err)
	forEach := func(t *testing.T, applies func(commandCase) bool, test func(*testing.T, commandCase)) {
		for _, c := range everyCommand {
			if applies(c) {
				t.Run(c.args, func(t *testing.T) { test(t, c) })
			}
		}
	}
	always := func(commandCase) bool { return true }

	t.Run("0", func(t *testing.T) {
		s := newScene(t, "prod")
		forEach(t, func(c commandCase) bool { return !c.serves && !c.machines }, func(t *testing.T, c commandCase) {
			got := s.run(t, "", c.args+" --dry-run -o json").expectObject(t, exitFine)
			if got.Pending == nil || *got.Pending == c.idle {
				t.Errorf("want pending to be %t", !c.idle)
			}
			for _, field := range got.fields {
				if c.args != "config schema" && !strings.Contains(string(page), "`"+field+"`") {
					t.Errorf("docs/json.md lacks the field %s", field)
				}
			}
		})
		forEach(t, func(c commandCase) bool { return c.serves }, func(t *testing.T, c commandCase) {
			s.runUntilItTalks(t, c.args+" -o json").expectObject(t, exitFine)
		})
	})
	t.Run("1", func(t *testing.T) {
		s := newScene(t, "staging")
		forEach(t, func(c commandCase) bool { return c.refusal != "" }, func(t *testing.T, c commandCase) {
			s.run(t, "", c.args+" -o json").expectObject(t, exitFindings)
		})
	})
	t.Run("2", func(t *testing.T) {
		s := newScene(t, "prod")
		must(t, os.WriteFile("wrong.yaml", []byte("apiVersion: kubeadm-vsphere.dev/v1alpha1\nkind: Cluster\nnamez: prod\n"), 0o600))
		forEach(t, always, func(t *testing.T, c commandCase) {
			s.run(t, "", c.args+" --nonsense -o json").expectObject(t, exitWrongInput)
		})
		forEach(t, func(c commandCase) bool { return c.refusal != "" }, func(t *testing.T, c commandCase) {
			got := s.run(t, "", c.args+" --config wrong.yaml -o json").expectObject(t, exitWrongInput)
			want := diag.Problem{File: "wrong.yaml", Line: 3, Field: "namez"}
			if got.Error == nil || !slices.ContainsFunc(got.Error.Problems, func(p diag.Problem) bool {
				return p.File == want.File && p.Line == want.Line && p.Field == want.Field && strings.Contains(p.Fix, "name")
			}) {
				t.Errorf("got %+v, want a problem at %v", got.Error, want)
			}
		})
	})
	t.Run("3", func(t *testing.T) {
		s := newScene(t, "prod")
		forEach(t, func(c commandCase) bool { return !c.static }, func(t *testing.T, c commandCase) {
			s.run(t, "", c.args+" --timeout 1ns -o json").expectObject(t, exitUnfinished)
		})
		forEach(t, func(c commandCase) bool { return c.asks }, func(t *testing.T, c commandCase) {
			s.run(t, "n\n", c.args+" -o json").expectObject(t, exitUnfinished)
		})
	})
}

func TestAWordThatIsNoCommandGivesAnObjectToo(t *testing.T) {
	inFolder(t, nil)
	run(t, "chek", "-o", "json").expectObject(t, exitWrongInput)
	run(t, "check", "--dry-run=maybe", "-o", "json").expectObject(t, exitWrongInput)
	run(t, "kubelet", "--output=json").expectObject(t, exitFine)
	run(t, "check", "--help", "-ojson").expectObject(t, exitFine)
}

func TestAShellGetsItsCompletionsWhateverFormatIsOnTheLine(t *testing.T) {
	if result := run(t, "__complete", "check", "-o", "json", "--ig"); !strings.HasPrefix(result.stdout, "--ignore-checks") {
		t.Errorf("got %+v", result)
	}
}

func TestContextChoosesAmongTheKubeconfigsClusters(t *testing.T) {
	s := newScene(t, "staging")
	both, err := clientcmd.LoadFromFile(s.clusters["staging"].Kubeconfig)
	must(t, err)
	both.Clusters["prod"] = &clientcmdapi.Cluster{Server: s.clusters["prod"].URL, CertificateAuthorityData: s.clusters["prod"].Config.CAData}
	both.Contexts["prod"] = &clientcmdapi.Context{Cluster: "prod", AuthInfo: both.Contexts[both.CurrentContext].AuthInfo}
	must(t, clientcmd.WriteToFile(*both, "both.conf"))
	s.run(t, "", "apply --dry-run --kubeconfig both.conf").expect(t, exitFindings, "serves the cluster staging")
	s.run(t, "", "apply --dry-run --kubeconfig both.conf --context prod").expect(t, exitFine, "Would make")
	s.run(t, "", "apply --dry-run --kubeconfig both.conf --context none").expect(t, exitWrongInput, `"none"`)
}

func TestProgressAsJSONLines(t *testing.T) {
	s := newScene(t, "prod")
	result := s.run(t, "n\n", "apply --progress json -o json")
	result.expectObject(t, exitUnfinished)
	var steps []string
	for text := range strings.Lines(result.stderr) {
		var line eventLine
		if err := json.Unmarshal([]byte(text), &line); err != nil || line.Protocol != 1 || line.Time.IsZero() {
			t.Fatalf("the line %q gives %+v, %v", text, line, err)
		}
		if line.Type != messageEvent && line.Type != phases.FindingEvent {
			steps = append(steps, strings.TrimSpace(string(line.Type)+" "+line.Phase))
		}
	}
	want := []string{
		"started", "phase-started load", "phase-finished load", "phase-started build", "phase-finished build",
		"phase-started compare", "preview", "phase-finished compare", "phase-started login", "phase-finished login",
		"phase-started write", "question", "phase-failed write",
	}
	if diff := cmp.Diff(want, steps); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
