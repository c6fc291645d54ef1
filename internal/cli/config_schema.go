package cli

import (
	"bytes"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/schema"
)

func (a *app) configSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON schema of cluster.yaml",
		Long: `Prints a JSON schema with which an editor completes and checks cluster.yaml, the fields
of the kubelet, kubeadm and kube-proxy included. For editors that use the YAML language
server, start the file with:

  # yaml-language-server: $schema=cluster.schema.json`,
		Example: "  kubeadm-vsphere config schema > cluster.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return reportFile(a, nil, new(json.RawMessage(schema.Cluster)), nil, func(compact *json.RawMessage) ([]byte, error) {
				var text bytes.Buffer
				err := json.Indent(&text, *compact, "", "  ")
				return text.Bytes(), err
			})
		},
	}
}
