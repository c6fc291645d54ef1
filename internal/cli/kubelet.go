package cli

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) kubeletCommand() *cobra.Command {
	return parentCommand("kubelet", "Explain and change the settings of running kubelets",
		a.kubeletExplainCommand(), a.kubeletApplyCommand(), a.kubeletFlagsCommand(), a.kubeletRollbackCommand(),
		a.kubeletRolloutCommand(), a.kubeletStatusCommand(), a.kubeletAgentCommand(),
	)
}

func (a *app) kubeletExplainCommand() *cobra.Command {
	run := &phases.KubeletExplainRun{}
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
		ValidArgs: phases.KubeletFields(),
		RunE: func(cmd *cobra.Command, args []string) error {
			run.Options, run.Field = a.options(), strings.Join(args, "")
			err := execute(a, cmd, phases.KubeletExplain(), run)
			return report(a, run.Findings, run.Result, err, printSettings)
		},
	}
	cmd.Flags().StringVar(&run.Root, "root", "", "read a copy of a node's files in this `folder`, and no running node")
	return cmd
}

func printSettings(w io.Writer, explanation *phases.KubeletExplainResult) {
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
