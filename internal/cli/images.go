package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/bundle"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
)

func (a *app) imagesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "images",
		Short: "List every image, with the name that a mirror must give it",
		Long: `Lists the images of kubeadm, the addons and your manifests. The source is where an
image is published; the target is the name by which the nodes pull it, after
imageRepository. It needs no vCenter.

kubeadm's images come from the kubeadm on PATH if that has the cluster's version, and
otherwise from a built-in table for the minor release.`,
		Example: `  kubeadm-vsphere images
  kubeadm-vsphere images -o json | jq -r '.images[] | "\(.source) \(.target)"' | xargs -n2 crane copy`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cluster, err := a.source().Cluster()
			if err != nil {
				return err
			}
			images, findings, err := bundle.Images(cmd.Context(), cluster)
			if err != nil {
				return err
			}
			fields := struct {
				Images []addons.Image `json:"images"`
			}{images}
			return report(a, findings, fields, func(w io.Writer) {
				rows := make([][]string, len(images))
				for i, image := range images {
					rows[i] = []string{image.Source, image.Target}
				}
				term.Table(w, []string{"SOURCE", "TARGET"}, rows)
			})
		},
	}
}
