package bootstrap_test

import (
	"errors"
	"net/netip"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

const withMachines = `apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
vcenters: [{server: vc.example.com, folders: [/dc1/vm/k8s]}]
controlPlane: {endpoint: 192.0.2.100}
pools:
  - {name: control-plane, role: control-plane, vms: ["cp-*"]}
  - name: workers
    vms: ["w-*"]
    machines:
      count: 3
      template: dc1/vm/templates/ubuntu
      cpus: 4
      memory: 16Gi
      disk: 80Gi
      placement: [{cluster: /dc1/host/east/, datastore: shared}]
      networks:
        - {name: k8s, addresses: 192.0.2.21-192.0.2.40, prefix: 24, gateway: 192.0.2.1, dns: [192.0.2.2]}
        - {name: storage}
`

func TestMachinesAreRead(t *testing.T) {
	cluster, err := bootstrap.Parse("cluster.yaml", []byte(withMachines))
	if err != nil {
		t.Fatal(err)
	}
	pool := cluster.Pool("workers")
	machines := pool.Machines
	if machines.Template != "/dc1/vm/templates/ubuntu" || machines.Placement[0].Cluster != "/dc1/host/east" {
		t.Errorf("the paths are %s and %s", machines.Template, machines.Placement[0].Cluster)
	}
	if machines.MemoryMB() != 16384 || machines.DiskMB() != 81920 {
		t.Errorf("the sizes are %d and %d MiB", machines.MemoryMB(), machines.DiskMB())
	}
	if first, last := machines.Networks[0].Range(); first != netip.MustParseAddr("192.0.2.21") || last != netip.MustParseAddr("192.0.2.40") {
		t.Errorf("the range is %s to %s", first, last)
	}
	for name, want := range map[string]int{"w-1": 1, "w-12": 12, "w-01": 0, "w-0": 0, "w--1": 0, "w-+1": 0, "w-1-copy": 0, "1": 0} {
		if got := pool.MachineNumber(name); got != want {
			t.Errorf("%s has the number %d, want %d", name, got, want)
		}
	}
}

func TestWrongMachinesAreRefused(t *testing.T) {
	const machines = "pools[1].machines"
	for _, c := range []struct{ old, new, field, message string }{
		{"count: 3", "count:", machines + ".count", "is required"},
		{"count: 3", "count: -1", machines + ".count", "no number of VMs"},
		{`["w-*"]`, `["w-1"]`, "pools[1].vms[0]", "cannot name the VMs"},
		{`["w-*"]`, `["W_*"]`, "pools[1].vms[0]", "cannot be a host's name"},
		{`["cp-*"]`, `["cp-*", "w-2"]`, "pools[1].vms[0]", "the earlier pool control-plane would take"},
		{`vms: ["cp-*"]`, `vms: ["cp-*"], machines: `, "pools[0].machines", "is empty"},
		{"dc1/vm/templates/ubuntu", "ubuntu", machines + ".template", "not the path of a template"},
		{"dc1/vm/templates/ubuntu", "library:images", machines + ".template", "both a library and an item"},
		{"16Gi", "16G", machines + ".memory", "no size in Mi, Gi or Ti"},
		{"16Gi", "1025Mi", machines + ".memory", "no multiple of 4Mi"},
		{"80Gi", "80Mi", machines + ".disk", "outside 256Mi to 62Ti"},
		{"cpus: 4", "cpus: -4", machines + ".cpus", "no number of CPUs"},
		{"/dc1/host/east/", "east", machines + ".placement[0].cluster", "not the path of a compute cluster"},
		{", datastore: shared", "", machines + ".placement[0].datastore", "is required"},
		{"21-192.0.2.40", "21-40", machines + ".networks[0].addresses", "no range of addresses"},
		{"21-192.0.2.40", "21-192.0.2.20", machines + ".networks[0].addresses", "no range of addresses"},
		{"21-192.0.2.40", "21-192.0.3.40", machines + ".networks[0].addresses", "ends outside the subnet 192.0.2.0/24"},
		{" prefix: 24,", "", machines + ".networks[0].prefix", "is required"},
		{"prefix: 24", "prefix: 33", machines + ".networks[0].prefix", "no prefix length"},
		{"gateway: 192.0.2.1", "gateway: 192.0.3.1", machines + ".networks[0].gateway", "outside the subnet"},
		{"{name: storage}", "{name: storage, prefix: 24}", machines + ".networks[1]", "and no addresses"},
		{"{name: storage}", "{name: s, addresses: 10.0.0.5, prefix: 8, gateway: 10.0.0.1}", machines + ".networks[1].gateway", "second default"},
		{"pools:", "recoverWatch: true\nfencing: true\npools:", "vcenters[0].fencingCredentialsFile", "needed for fencing"},
		{"k8s]}]", "k8s], fencingCredentialsFile: f}]\nfencing: true", "fencing", "needs recoverWatch"},
		{"k8s]}]", "k8s], credentialsFile: f, fencingCredentialsFile: f}]\nrecoverWatch: true\nfencing: true",
			"vcenters[0].fencingCredentialsFile", "another account"},
	} {
		t.Run(c.new, func(t *testing.T) {
			_, err := bootstrap.Parse("cluster.yaml", []byte(strings.Replace(withMachines, c.old, c.new, 1)))
			problems, _ := errors.AsType[bootstrap.Problems](err)
			if len(problems) != 1 || problems[0].Field != c.field || !strings.Contains(problems[0].Message, c.message) {
				t.Errorf("got %v, want %q at %s", err, c.message, c.field)
			}
		})
	}
}

func TestOnlyAVMsOwnMarkCounts(t *testing.T) {
	cluster, err := bootstrap.Parse("cluster.yaml", []byte(withMachines))
	if err != nil {
		t.Fatal(err)
	}
	for name, change := range map[string]func(*bootstrap.VM){
		"":                 func(*bootstrap.VM) {},
		"no mark":          func(vm *bootstrap.VM) { vm.Mark = nil },
		"a clone":          func(vm *bootstrap.VM) { vm.InstanceUUID = "5002" },
		"no instance UUID": func(vm *bootstrap.VM) { vm.InstanceUUID, vm.Mark.InstanceUUID = "", "" },
		"another name":     func(vm *bootstrap.VM) { vm.Mark.Cluster = "test" },
		"another endpoint": func(vm *bootstrap.VM) { vm.Mark.Endpoint = "192.0.2.200:6443" },
		"a later format":   func(vm *bootstrap.VM) { vm.Mark.Version = 2 },
		"a template":       func(vm *bootstrap.VM) { vm.Template = true },
	} {
		mark := bootstrap.Mark{Version: 1, Cluster: "prod", Endpoint: "192.0.2.100:6443", InstanceUUID: "5001"}
		vm := &bootstrap.VM{InstanceUUID: "5001", Mark: &mark}
		change(vm)
		if got := cluster.Made(vm); got != (name == "") {
			t.Errorf("with %q, Made is %v", name, got)
		}
	}
}
