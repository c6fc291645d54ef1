//go:build realbin

package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/job/converge"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

// machineSite is an upSite whose pools have machines. A stand-in plays cloud-init, and the real ssh only says which key it would use.
type machineSite struct{ *upSite }

const machinePools = `ssh: {user: ops, identityFile: id, configFile: ssh_config}
pools:
  - name: control-plane
    role: control-plane
    vms: ["cp-*"]
    machines:
      count: 1 # control planes
      template: /dc1/vm/templates/old
      placement: [{cluster: /dc1/host/a, datastore: shared}]
      networks: [{name: k8s, addresses: 192.0.2.11-192.0.2.19, prefix: 24}]
  - name: general
    vms: ["w-*"]
    machines:
      count: 2 # workers
      template: /dc1/vm/templates/old # workers
      placement: [{cluster: /dc1/host/a, datastore: shared}]
      networks: [{name: k8s, addresses: 192.0.2.21-192.0.2.40, prefix: 24}]`

// newMachineSite has a cluster of these nodes, whose VMs somebody else has made.
func newMachineSite(t *testing.T, names ...string) machineSite {
	s := machineSite{newUpSiteIn(t, vcsim.Config{
		VMs:      []vcsim.VM{{Path: "/dc1/vm/templates/old", Template: true, Host: "/dc1/host/a/esx-0"}},
		Folders:  []string{"/dc1/vm/prod"},
		Hosts:    []vcsim.Host{{Path: "/dc1/host/a/esx-0"}, {Path: "/dc1/host/a/esx-1"}, {Path: "/dc1/host/a/esx-2"}},
		Clusters: []vcsim.Cluster{{Path: "/dc1/host/a", DRS: true}},
		Networks: []vcsim.Network{{Path: "/dc1/network/k8s"}},
		Library:  []vcsim.LibraryItem{{Library: "images", Name: "new", OVF: true}},
	}, newRelease, names...)}
	s.edit(`pools: [{name: control-plane, role: control-plane, vms: ["cp-*"]}, {name: general, vms: ["w-*"]}]`, machinePools)
	s.vcenter.OnPower(s.guests)

	t.Setenv("PATH", testbin.Tool(t, "openssh", "bin")+":"+os.Getenv("PATH"))
	t.Setenv("SSH_AUTH_SOCK", "")
	must(t, os.WriteFile("ssh_config", nil, 0o600))
	must(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "id").Run())
	return s
}

// guests makes a bare node of each new VM.
func (s machineSite) guests(server *vcsim.Server, event vcsim.Event, vm vcsim.VM) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if name := path.Base(vm.Path); event == vcsim.Destroyed {
		delete(s.reports, name)
	} else if s.reports[name] == nil {
		s.reports[name] = &converge.Report{Node: name, Stage: converge.Bare, HostSteps: []string{"install kubeadm"}}
	}
	return vcsim.CloudInitStandIn(server, event, vm)
}

// newMadeSite has a cluster of cp-1, w-1 and w-2, whose VMs are all its own.
func newMadeSite(t *testing.T) machineSite {
	s := newMachineSite(t)
	s.run("", "up --yes --vms-only").expect(t, exitFine, "Made 3 changes. The VMs run")
	s.expectRan(t)
	s.join("cp-1", newRelease) // the stand-ins cannot start an API server
	s.run("", "up --yes").expect(t, exitFine)
	return s
}

func (s machineSite) setWorkers(from, to int) {
	s.edit(fmt.Sprint("count: ", from, " # workers"), fmt.Sprint("count: ", to, " # workers"))
}

// interruptAtClone stops a command once the clone of that VM is under way, which the caller must be holding.
func (s machineSite) interruptAtClone(name, args string) {
	s.t.Helper()
	ctx, interrupt := context.WithCancel(s.t.Context())
	defer interrupt()
	go func() {
		defer interrupt()
		_ = wait.Until(ctx, 20*time.Millisecond, func(context.Context) error { // the outcome below shows a failure
			if _, exists := s.vcenter.VM("/dc1/vm/prod/" + name); !exists {
				return errors.New("there is no " + name)
			}
			return nil
		})
	}()
	s.runIn(ctx, "", args).expect(s.t, exitUnfinished, "finds the VM and resumes")
}

// expectVMs compares the cluster's folder.
func (s machineSite) expectVMs(want ...string) {
	s.t.Helper()
	var got []string
	for _, vm := range s.vcenter.VMs() {
		if name, inFolder := strings.CutPrefix(vm.Path, "/dc1/vm/prod/"); inFolder && vm.PoweredOff {
			got = append(got, name+" off")
		} else if inFolder {
			got = append(got, name+" "+s.address(name))
		}
	}
	slices.Sort(got)
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Errorf("the VMs (-want +got):\n%s", diff)
	}
}

// refuses runs a command that must end with a finding, and write neither to vCenter nor to the cluster.
func (s machineSite) refuses(args string, texts ...string) {
	s.t.Helper()
	before := len(s.vcenter.Writes()) + len(s.api.Writes())
	s.run("", args).expect(s.t, exitFindings, texts...)
	if len(s.vcenter.Writes())+len(s.api.Writes()) > before {
		s.t.Errorf("%s has written: %v, %v", args, s.vcenter.Writes(), s.api.Writes())
	}
}

// expectPlan compares all changes but the addons'.
func (s machineSite) expectPlan(args string, want ...string) {
	s.t.Helper()
	writes := len(s.vcenter.Writes())
	printed := s.run("", args+" -o json")
	printed.expectObject(s.t, exitFine)
	var result phases.UpResult
	must(s.t, json.Unmarshal([]byte(printed.stdout), &result))
	var got []string
	for _, change := range result.Changes {
		if change.Area != converge.AreaAddon {
			got = append(got, fmt.Sprint(change.Area, " ", change.Action, " ", change.Subject))
		}
	}
	if diff := cmp.Diff(want, got); diff != "" || len(s.vcenter.Writes()) > writes {
		s.t.Errorf("%s wrote %v, and lists (-want +got):\n%s", args, s.vcenter.Writes()[writes:], diff)
	}
}
