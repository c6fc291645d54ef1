package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/stopwatch"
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
	var messages strings.Builder
	cmd := exec.CommandContext(ctx, b.program, "render")
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &messages, &messages
	cmd.Env = append(os.Environ(), "VSPHERE_USER="+vcsim.User, "VSPHERE_PASSWORD="+vcsim.Password)
	if s.Usage, err = stopwatch.Run(cmd); err != nil {
		return s, fmt.Errorf("render: %w\n%s", err, &messages)
	}
	return s, nil
}
