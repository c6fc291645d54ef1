package cli

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
)

// version is set by the linker, from git.
var version string

func programVersion() string {
	var installed string // as `go install ...@VERSION` records it
	if build, ok := debug.ReadBuildInfo(); ok {
		installed = build.Main.Version
	}
	return cmp.Or(version, installed, "(devel)")
}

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
