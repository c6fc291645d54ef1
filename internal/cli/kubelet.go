package cli

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kubelet/reconfig"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/term"
)

func (a *app) kubeletCommand() *cobra.Command {
	return parentCommand("kubelet", "Explain and change the settings of running kubelets",
		a.kubeletExplainCommand(), a.kubeletApplyCommand(), a.kubeletRollbackCommand(),
		a.kubeletRolloutCommand(), a.kubeletStatusCommand(), a.kubeletAgentCommand(),
	)
}

func (a *app) kubeletExplainCommand() *cobra.Command {
	var root string
	cmd := &cobra.Command{
		Use:   "explain [FIELD]",
		Short: "Show each setting, where it comes from and what it hides",
		Long: `Works out the kubelet's command line as systemd does, and then its settings in the
kubelet's own order: flags, drop-ins, the configuration file, defaults. On a running
node it also shows what the kubelet reports, and says if a restart is pending.

FIELD is a field of KubeletConfiguration, a group of fields, or a flag's name.`,
		Example: `  kubeadm-vsphere kubelet explain
  kubeadm-vsphere kubelet explain authorization.mode
  kubeadm-vsphere kubelet explain node-ip --root ./copy-of-w-1 -o json`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: kubelet.FieldNames(),
		RunE: func(cmd *cobra.Command, args []string) error {
			node, err := host.Open(root, a.gate())
			if err != nil {
				return err
			}
			explanation, err := kubelet.Service{Node: node}.Explain(cmd.Context(), strings.Join(args, ""))
			if err != nil {
				return err
			}
			return report(a, append(explanation.Findings, reconfig.Interrupted(node)...), explanation, func(w io.Writer) { printSettings(w, explanation) })
		},
	}
	cmd.Flags().StringVar(&root, "root", "", "read a copy of a node's files in this `folder`, and no running node")
	return cmd
}

func printSettings(w io.Writer, explanation *kubelet.Explanation) {
	header := []string{"SETTING", "VALUE", "SOURCE", "HIDES"}
	if explanation.ReadBack {
		header = []string{"SETTING", "VALUE", "RUNNING", "SOURCE", "HIDES"}
	}
	var rows [][]string
	for _, setting := range explanation.Settings {
		if setting.IsWholeMap() {
			continue
		}
		row := []string{setting.Name, setting.Value.String()}
		switch {
		case !explanation.ReadBack:
		case setting.Running == "":
			row = append(row, "")
		case setting.Running.Same(setting.Value):
			row = append(row, "same")
		default:
			row = append(row, setting.Running.String())
		}
		source := setting.Source
		if setting.Flag != "" && setting.Flag != setting.Name {
			source += " (" + setting.Flag + ")"
		}
		var hides []string
		for _, hidden := range setting.Hides {
			hides = append(hides, hidden.Value.String()+" in "+hidden.Source)
		}
		rows = append(rows, append(row, source, strings.Join(hides, "; ")))
	}
	term.Table(w, header, rows)
}
