package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) imagesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "images",
		Short: "List every image, with the name that a mirror must give it",
		Long: `Lists the images of kubeadm, the addons and your manifests. The source is where an
image is published; the target is the name by which the nodes pull it, after
imageRepository. It needs no vCenter.

kubeadm's images come from the kubeadm on PATH if that has the cluster's version, and
otherwise from a built-in table for the minor release. With --bundle the others are those
of the bundle's images.txt.`,
		Example: `  kubeadm-vsphere images
  kubeadm-vsphere images --bundle bundle
  kubeadm-vsphere images -o json | jq -r '.images[] | "\(.source) \(.target)"' | xargs -n2 crane copy`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run := &phases.PrintRun[phases.ImagesResult]{Options: a.options()}
			err := execute(a, cmd, phases.Images(), run)
			return report(a, run.Findings, run.Result, err, func(w io.Writer, result *phases.ImagesResult) {
				rows := make([][]string, len(result.Images))
				for i, image := range result.Images {
					rows[i] = []string{image.Source, image.Target}
				}
				term.Table(w, []string{"SOURCE", "TARGET"}, rows)
			})
		},
	}
	a.bundleFlag(cmd)
	return cmd
}
