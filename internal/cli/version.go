package cli

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/release"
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

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version, and the Kubernetes releases that it knows",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			fields := struct {
				Version    string `json:"version"`
				Platform   string `json:"platform"`
				Kubernetes string `json:"kubernetes"`
			}{programVersion(), runtime.GOOS + "/" + runtime.GOARCH, fmt.Sprintf("1.%d to 1.%d", release.OldestRendered, release.Newest)}
			return report(a, nil, fields, func(w io.Writer) {
				_, _ = fmt.Fprintf(w, "kubeadm-vsphere %s %s, for Kubernetes %s\n", fields.Version, fields.Platform, fields.Kubernetes)
			})
		},
	}
}
