//go:build benchup

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"os/exec"
	"path"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/stopwatch"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

const (
	scaleControlPlanes = 3
	scalePodsPerNode   = 30
	// scaleLatency is added to each call to vCenter, and to each SSH command.
	scaleLatency = 20 * time.Millisecond
)

// scaleSettings turns off what only kubeadm could install. With an external etcd, `status` asks no kubelet to run etcdctl.
const scaleSettings = `{dns: {disabled: true}, proxy: {disabled: true}, etcd: {external: {endpoints: ["http://127.0.0.1:2379"]}}}`

const scaleCluster = `apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: bench
kubernetesVersion: v%s
vcenters: [{server: %q, thumbprint: %q, folders: [/dc1/vm/prod]}]
controlPlane: {endpoint: %q}
ssh: {configFile: ssh_config}
clusterConfiguration: %s
pools:
  - {name: control-plane, role: control-plane, vms: ["node-[1-%d]"]}
  - {name: workers, vms: ["node-*"]}
`

// scaleRun is one run of a command. sshCommands is the most that any node got, and sentKiB the mean.
type scaleRun struct {
	stopwatch.Usage
	sshCommands, sentKiB int
	vcenter              vcsim.Usage
}

func benchAtScale(t *testing.T, sizes []int) {
	type cell struct {
		command string
		size    int
	}
	commands, runs := []string{"plan", "status"}, map[cell][]scaleRun{}
	for _, size := range sizes {
		// A subtest, so that one size's servers are gone before the next.
		finished := t.Run(fmt.Sprint(size), func(t *testing.T) {
			site := newScaleSite(t, size)
			for range *benchRounds {
				runs[cell{"plan", size}] = append(runs[cell{"plan", size}], site.plan(t))
				runs[cell{"status", size}] = append(runs[cell{"status", size}], site.status(t))
			}
		})
		if !finished {
			t.FailNow()
		}
	}

	fmt.Printf("\n| %d pods a node, %d ms a call | Time | Time a node, against %d nodes | CPU time | Peak memory "+
		"| SSH commands a node | Sent to a node | vCenter calls (logins) |\n|---|--:|--:|--:|--:|--:|--:|--:|\n",
		scalePodsPerNode, scaleLatency.Milliseconds(), sizes[0])
	for _, command := range commands {
		for _, size := range sizes {
			all := runs[cell{command, size}]
			run, growth := stopwatch.Median(all), timeRatio(all, runs[cell{command, sizes[0]}])*float64(sizes[0])/float64(size)
			fmt.Printf("| `%s`, %d nodes | %s | %.2f | %.1f s | %d MiB | %d | %d KiB | %d (%d) |\n", command, size, medianTime(all), growth,
				run.CPU.Seconds(), run.PeakMiB, run.sshCommands, run.sentKiB, run.vcenter.Calls, run.vcenter.Logins)
		}
	}
}

// scaleSite is a cluster with nothing to do: a real API server, the simulator, and stand-ins for the hosts, all on loopback.
type scaleSite struct {
	size                     int
	dir, program, kubeconfig string
	vcenter                  *vcsim.Server
	hosts                    *standInHosts
}

func newScaleSite(t *testing.T, size int) *scaleSite {
	benchNote("storing %d Nodes and %d pods", size, size*scalePodsPerNode)
	s := &scaleSite{size: size, dir: t.TempDir(), program: lab.Repository(t, "bin", "kubeadm-vsphere"), kubeconfig: testbin.APIServer(t)}
	vms := vcsim.Fleet("/dc1/vm/prod/node-", size, netip.MustParsePrefix("198.18.0.0/16"))
	for i := range scaleControlPlanes {
		vms[i].Host = fmt.Sprint("/dc1/host/compute/esx-", i+1)
	}
	var err error
	s.vcenter, err = vcsim.Start(vcsim.Config{VMs: vms})
	fatalIf(t, err)
	t.Cleanup(s.vcenter.Close)

	uuids, members := map[string]string{}, make([]scaleMember, size)
	for i, vm := range vms {
		address, _, _ := strings.Cut(vm.NICs[0].IPs[0], "/")
		members[i] = scaleMember{name: path.Base(vm.Path), uuid: s.vcenter.UUID(vm.Path), address: address, controlPlane: i < scaleControlPlanes}
		uuids[members[i].name] = members[i].uuid
	}
	s.hosts = startStandInHosts(t, s.dir, s.program, uuids)

	config, err := clientcmd.BuildConfigFromFlags("", s.kubeconfig)
	fatalIf(t, err)
	endpoint := strings.TrimPrefix(config.Host, "https://")
	cluster := fmt.Appendf(nil, scaleCluster,
		testbin.Latest, s.vcenter.Address(), s.vcenter.Thumbprint(), endpoint, scaleSettings, scaleControlPlanes)
	fatalIf(t, os.WriteFile(s.dir+"/cluster.yaml", cluster, 0o600))

	objects := newScaleObjects(t, config)
	objects.storeKubeadms(t, config)
	objects.storeMembers(t, members)
	if printed, err := s.command(t, "apply", "--yes").CombinedOutput(); err != nil {
		t.Fatalf("apply: %v\n%s", err, printed)
	}
	s.vcenter.Inject(vcsim.Faults{Latency: scaleLatency})
	return s
}

// command finds the cluster by the usual kubeconfig, since `status` uses no SSH if one is named.
func (s *scaleSite) command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), s.program, args...)
	cmd.Dir = s.dir
	cmd.Env = []string{
		"PATH=" + testbin.Tool(t, "openssh", "bin"), "HOME=" + s.dir, "KUBECONFIG=" + s.kubeconfig,
		"VSPHERE_USER=" + vcsim.User, "VSPHERE_PASSWORD=" + vcsim.Password,
	}
	return cmd
}

// plan fails, by --exit-code, if there is anything to change.
func (s *scaleSite) plan(t *testing.T) scaleRun {
	run, _ := s.measure(t, "plan", "--exit-code")
	return run
}

func (s *scaleSite) status(t *testing.T) scaleRun {
	run, printed := s.measure(t, "status")
	type node struct {
		Ready          bool
		Version, Power string
	}
	var result struct {
		Nodes        []node
		Certificates []struct{}
	}
	fatalIf(t, json.Unmarshal([]byte(printed), &result))
	want := slices.Repeat([]node{{Ready: true, Version: "v" + testbin.Latest, Power: "running"}}, s.size)
	if !slices.Equal(result.Nodes, want) || len(result.Certificates) != s.size {
		t.Fatalf("status does not show %d Ready nodes with their certificates: %.4000s", s.size, printed)
	}
	return run
}

// measure wants a command to succeed, and to have had an answer from every node.
func (s *scaleSite) measure(t *testing.T, args ...string) (_ scaleRun, printed string) {
	var stdout, stderr strings.Builder
	cmd := s.command(t, append(args, "-o", "json", "--progress", "json")...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	runtime.GC() // the stand-ins' garbage is not this run's to pay for
	s.vcenter.ResetUsage()
	s.hosts.takeTraffic()
	usage, err := stopwatch.Run(cmd)
	start := time.Now().Add(-usage.Time) // the stopwatch has a start-up of its own
	traffic := s.hosts.takeTraffic()
	if err := errors.Join(err, errors.Join(traffic.faults...)); err != nil {
		t.Fatalf("%s: %.4000v\n%.8000s\n%.4000s", args[0], err, &stdout, &stderr)
	}
	if len(traffic.answers) != s.size {
		t.Fatalf("%s has asked %d of %d nodes: %.8000s", args[0], len(traffic.answers), s.size, &stdout)
	}
	noteRun(fmt.Sprintf("%s, %d nodes", args[0], s.size), start, usage.Time, stderr.String())
	return scaleRun{
		Usage: usage, vcenter: s.vcenter.Usage(),
		sshCommands: slices.Max(slices.Collect(maps.Values(traffic.commands))), sentKiB: int(traffic.requestBytes>>10) / s.size,
	}, stdout.String()
}
