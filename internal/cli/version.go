package cli

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/build"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
)

func programVersion() string { return build.Version() }

type versionResult struct {
	Version    string `json:"version"`
	Platform   string `json:"platform"`
	Kubernetes string `json:"kubernetes"`
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version, and the Kubernetes releases that it knows",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			known := fmt.Sprintf("1.%d to 1.%d", release.OldestRendered, release.Newest)
			result := &versionResult{programVersion(), runtime.GOOS + "/" + runtime.GOARCH, known}
			return report(a, nil, result, nil, func(w io.Writer, r *versionResult) {
				_, _ = fmt.Fprintf(w, "kubeadm-vsphere %s %s, for Kubernetes %s\n", r.Version, r.Platform, r.Kubernetes)
			})
		},
	}
}
