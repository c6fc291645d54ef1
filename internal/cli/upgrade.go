package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) upgradeCommand() *cobra.Command {
	return parentCommand("upgrade", "Move to another Kubernetes release without losing anything",
		a.upgradePlanCommand(), a.upgradeApplyCommand(), a.upgradeNodeCommand(), a.upgradeRestoreCommand())
}

func (a *app) upgradeApplyCommand() *cobra.Command {
	return a.nodeUpgradeCommand(phases.UpgradeApply(), &cobra.Command{
		Use:   "apply",
		Short: "Upgrade the first control plane",
		Long: `Takes this control plane, and kubeadm's configuration in the cluster, to the
kubernetesVersion of the bundle or cluster.yaml. It stops before its first change if a
check fails that it cannot repair.

Running it again is safe: it resumes a run that was cut short, and changes nothing on a
node that is done. 'upgrade restore' goes back.`,
		Example: `  kubeadm-vsphere upgrade apply --bundle bundle --dry-run
  kubeadm-vsphere upgrade apply --bundle bundle`,
	})
}

func (a *app) upgradeNodeCommand() *cobra.Command {
	return a.nodeUpgradeCommand(phases.UpgradeNode(), &cobra.Command{
		Use:   "node",
		Short: "Upgrade any other node",
		Long: `Takes this node to the release that 'upgrade apply' has given the cluster: the other
control planes first, then the workers. A control plane refuses during another's upgrade.

A worker is not allowed to drain itself. Drain it from elsewhere first, or pass an
administrator's --kubeconfig. Running it again is safe: it resumes a run that was cut
short, and changes nothing on a node that is done. 'upgrade restore' goes back.`,
		Example: `  kubeadm-vsphere upgrade node --bundle bundle`,
	})
}

func installCommandFlag(cmd *cobra.Command, command *string) {
	cmd.PersistentFlags().StringVar(command, "install-command", "",
		"in place of apt and dnf, a shell `command` that installs $PACKAGE (kubeadm or kubelet) at $VERSION (1.34.3), of $MINOR (1.34)")
}

func (a *app) nodeUpgradeCommand(workflow phases.Workflow[*phases.UpgradeRun], cmd *cobra.Command) *cobra.Command {
	run := &phases.UpgradeRun{}
	cmd.Args = cobra.NoArgs
	a.bundleFlag(cmd)
	a.topologyFlag(cmd)
	installCommandFlag(cmd, &run.InstallCommand)
	flags := cmd.PersistentFlags()
	flags.BoolVar(&run.DeleteEmptyDirData, "delete-emptydir-data", false,
		"let the drain evict pods with an emptyDir volume, whose content is lost")
	flags.BoolVar(&run.Force, "force", false, "let the drain evict pods that no controller would replace")
	flags.DurationVar(&run.DrainTimeout, "drain-timeout", 15*time.Minute, "how long pods may take to leave; 0 sets no limit")

	return workflowCommand(cmd, workflow, func(cmd *cobra.Command, _ []string, chosen phases.Workflow[*phases.UpgradeRun]) error {
		run.Options = a.options()
		err := execute(a, cmd, chosen, run)
		findings := slices.Concat(run.Findings, run.Unfinished())
		return report(a, findings, ifDone(run.Result, err), err, func(w io.Writer, result *phases.UpgradeResult) {
			switch {
			case !result.Changed:
				_, _ = fmt.Fprintf(w, "Nothing was changed on %s, which runs %s.\n", result.Node, result.From)
			case result.Verified:
				_, _ = fmt.Fprintf(w, "%s now runs %s, with its provider ID, address and settings.\n", result.Node, result.To)
			}
			if run.Result.Backup != "" {
				_, _ = fmt.Fprintf(w, "Its backup, which holds private keys, is %s.\n", run.Result.Backup)
			}
		})
	})
}

func (a *app) upgradeRestoreCommand() *cobra.Command {
	run := &phases.UpgradeRestoreRun{}
	cmd := &cobra.Command{
		Use:   "restore [BACKUP]",
		Short: "Take this node back to a backup",
		Long: `Puts back kubeadm, the kubelet and the files of a backup that an upgrade or a migration
took, and restarts the kubelet. BACKUP is a folder in ` + wellknown.BackupDir + `;
by default it is the newest. The present files are backed up first.

It needs no API server. It never restores etcd, and changes no object but the cordon and
the lock of an unfinished upgrade.`,
		Example: `  kubeadm-vsphere upgrade restore`,
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			run.Options, run.Backup = a.options(), strings.Join(args, "")
			err := execute(a, cmd, phases.UpgradeRestore(), run)
			return report(a, run.Findings, ifDone(run.Result, err), err, func(w io.Writer, result *phases.UpgradeRestoreResult) {
				if !run.DryRun {
					_, _ = fmt.Fprintf(w, "This node has the files of %s again, and its kubelet %s is healthy.\n", result.Backup, result.Version)
				}
			})
		},
	}
	a.bundleFlag(cmd)
	installCommandFlag(cmd, &run.InstallCommand)
	return cmd
}
