package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

const clusterFile = `apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: bench
kubernetesVersion: v1.34.3
vcenters: [{server: %q, thumbprint: %q, folders: [%s]}]
controlPlane: {endpoint: 192.0.2.100}
pools:
  - {name: control-plane, role: control-plane, vms: ["node-[1-3]"]}
  - {name: workers, vms: ["node-*"]}
`

const zonesAndCSI = `zones: {regionCategory: region, zoneCategory: zone}
csi: {clusterID: bench}
`

// stopwatchVariable turns this program into a small parent for the one that is timed.
// On Linux a child's peak memory starts at its parent's, which here holds the simulator.
const stopwatchVariable = "BENCH_STOPWATCH"

// render runs the program from start to exit, with its bundle written to disk. more ends its cluster.yaml.
func (b bench) render(more string) client {
	return func(ctx context.Context, sim *vcsim.Server) (sample, error) {
		return b.renderFile(ctx, fmt.Sprintf(clusterFile, sim.Address(), sim.Thumbprint(), nodesFolder)+more)
	}
}

func (b bench) renderFile(ctx context.Context, cluster string) (s sample, err error) {
	dir, err := os.MkdirTemp("", "kubeadm-vsphere-bench-")
	if err != nil {
		return s, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := os.WriteFile(filepath.Join(dir, "cluster.yaml"), []byte(cluster), 0o600); err != nil {
		return s, err
	}
	self, err := os.Executable()
	if err != nil {
		return s, err
	}
	var messages strings.Builder
	cmd := exec.CommandContext(ctx, self, b.program, "render")
	cmd.Dir, cmd.Stderr = dir, &messages
	cmd.Env = append(os.Environ(), stopwatchVariable+"=1", "VSPHERE_USER="+vcsim.User, "VSPHERE_PASSWORD="+vcsim.Password)
	output, err := cmd.Output()
	if err != nil {
		return s, fmt.Errorf("render: %w\n%s", err, &messages)
	}
	err = json.Unmarshal(output, &s)
	return s, err
}

// stopwatch runs a command, prints its sample as JSON, and returns an exit status.
func stopwatch(command []string) int {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	start := time.Now()
	err := cmd.Run()
	if state := cmd.ProcessState; err == nil {
		peakKiB := int(state.SysUsage().(*syscall.Rusage).Maxrss)
		if runtime.GOOS == "darwin" {
			peakKiB >>= 10 // it counts bytes
		}
		measured := sample{Time: time.Since(start), CPU: state.UserTime() + state.SystemTime(), PeakMiB: peakKiB >> 10}
		err = json.NewEncoder(os.Stdout).Encode(measured)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}
