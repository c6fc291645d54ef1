package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

// Session is a lab of bare nodes for a person or a script, as docs/lab.md describes it.
type Session struct {
	// Nodes are the VMs' names. The default is cp-1, w-1 and w-2. "none" gives templates in their place.
	Nodes []string
	// Kubernetes is the version in cluster.yaml. The default is the newest.
	Kubernetes string
	// Script is a bash script on the host, to run in place of a shell.
	Script string
}

func (s Session) hasTemplates() bool { return slices.Contains(s.Nodes, "none") }

func (s Session) nodes() []string {
	if s.hasTemplates() {
		return nil
	}
	if len(s.Nodes) == 0 {
		return []string{"cp-1", "w-1", "w-2"}
	}
	return s.Nodes
}

func (s Session) version() string {
	return strings.TrimPrefix(cmp.Or(s.Kubernetes, testbin.Latest), "v")
}

// Validate says what is wrong with a session, in the words of `make lab`.
func (s Session) Validate() error {
	if s.hasTemplates() && len(s.Nodes) > 1 {
		return errors.New("NODES has none beside other names: give NODES=none alone, and add VMs in the lab with `lab add NAME`")
	}
	if most := lastNumber - firstNumber + 1; len(s.Nodes) > most {
		return fmt.Errorf("NODES has %d names, and a lab has addresses for %d", len(s.Nodes), most)
	}
	for i, name := range s.Nodes {
		if slices.Contains(s.Nodes[:i], name) {
			return fmt.Errorf("NODES has %s twice", name)
		}
		if err := validateNodeName(name); err != nil {
			return fmt.Errorf("NODES, which has spaces between names: %w", err)
		}
	}
	if !slices.Contains(testbin.Versions(), s.version()) {
		return fmt.Errorf("KUBERNETES: the lab has no %s; choose among %s", s.Kubernetes, strings.Join(testbin.Versions(), ", "))
	}
	if s.Script == "" {
		return nil
	}
	if _, err := os.ReadFile(s.Script); err != nil {
		return fmt.Errorf("SCRIPT: %w", err)
	}
	return nil
}

func validateNodeName(name string) error {
	if len(validation.IsDNS1035Label(name)) > 0 {
		return fmt.Errorf("%q is not a host name: start with a letter, and use lower-case letters, digits and hyphens, as in w-3", name)
	}
	if name == workstationName || name == "localhost" {
		return fmt.Errorf("%s is the lab's own name for another machine: choose another", name)
	}
	return nil
}

// Run starts the lab, runs the shell or the script on this process's standard streams, and removes the lab.
// The status is the script's. To end it early, cancel the context with ErrInterrupted.
func (s Session) Run(ctx context.Context) (status int, err error) {
	l := &Lab{hasTemplates: s.hasTemplates(), trustsClones: true}
	err = attempt(ctx, func(t T) {
		t.Cleanup(func() { must(t, l.close()) })
		t.Logf("building the programs, and starting the workstation")
		l.start(t, t.Name())
		s.furnishWorkstation(t, l)
		for _, name := range s.nodes() {
			node := l.BootSpec(t, NodeSpec{Name: name, Bare: true})
			t.Logf("%s is up at %s", name, node.IP)
		}
		l.serveVerbs(t)
		status = s.attach(t, l.Workstation)
	})
	return status, err
}

func (s Session) furnishWorkstation(t T, l *Lab) {
	t.Helper()
	l.startBareServices(t)
	l.Workstation.useLabDebian(t)
	l.Workstation.Sh(t, "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes jq less nano")
	l.Workstation.WriteFile(t, "cluster.yaml", l.editableClusterYAML(t, s.version()))
	l.Workstation.WriteFile(t, "prepare-node.sh", prepareScript)
}

func (s Session) attach(t T, workstation *Machine) int {
	t.Helper()
	if s.Script == "" {
		hint := "`kubeadm-vsphere plan`"
		if nodes := s.nodes(); len(nodes) > 0 {
			hint = "`kubeadm-vsphere discover`, `ssh " + nodes[0] + "`"
		}
		t.Logf("this is the workstation. Try %s or `lab help`; `exit` ends the lab", hint)
		return workstation.shell(t)
	}
	script, err := os.ReadFile(s.Script)
	must(t, err)
	const copied = "/run/lab/script"
	workstation.WriteFile(t, copied, string(script))
	return workstation.startAttached(t, nil, "bash", copied).waitOrInterrupt(t)
}
