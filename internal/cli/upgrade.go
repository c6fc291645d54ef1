package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/upgrade"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

const exampleInstallCommand = `'apt-get install --yes --allow-downgrades --allow-change-held-packages "$PACKAGE=$VERSION-*"'`

func (a *app) upgradeCommand() *cobra.Command {
	return parentCommand("upgrade", "Move to another Kubernetes release without losing anything",
		a.upgradePlanCommand(), a.upgradeApplyCommand(), a.upgradeNodeCommand(), a.upgradeRestoreCommand())
}

func (a *app) upgradeApplyCommand() *cobra.Command {
	return a.upgradeTurnCommand(phases.UpgradeApply(), &cobra.Command{
		Use:   "apply",
		Short: "Upgrade the first control plane",
		Long: `Takes this control plane, and kubeadm's configuration in the cluster, to the
kubernetesVersion of the bundle or cluster.yaml. It stops before its first change if a
check fails that it cannot repair.

Running it again is safe: it resumes a run that was cut short, and changes nothing on a
node that is done. 'upgrade restore' goes back.`,
		Example: `  kubeadm-vsphere upgrade apply --bundle bundle --dry-run --install-command true
  kubeadm-vsphere upgrade apply --bundle bundle --install-command ` + exampleInstallCommand,
	})
}

func (a *app) upgradeNodeCommand() *cobra.Command {
	return a.upgradeTurnCommand(phases.UpgradeNode(), &cobra.Command{
		Use:   "node",
		Short: "Upgrade any other node",
		Long: `Takes this node to the release that 'upgrade apply' has given the cluster: the other
control planes first, then the workers. A control plane refuses during another's upgrade.

A worker has not the rights to drain itself. Drain it from elsewhere first, or pass an
administrator's --kubeconfig. Running it again is safe: it resumes a run that was cut
short, and changes nothing on a node that is done. 'upgrade restore' goes back.`,
		Example: `  kubeadm-vsphere upgrade node --bundle bundle --install-command ` + exampleInstallCommand,
	})
}

func installCommandFlag(cmd *cobra.Command, command *string) {
	cmd.PersistentFlags().StringVar(command, "install-command", "", "a shell `command` that installs $PACKAGE (kubeadm or kubelet) at $VERSION (1.34.3), of $MINOR (1.34)")
}

func (a *app) upgradeTurnCommand(workflow phases.Workflow[*phases.UpgradeRun], cmd *cobra.Command) *cobra.Command {
	run := &phases.UpgradeRun{Confirm: a.confirmAfter}
	cmd.Args = cobra.NoArgs
	a.bundleFlag(cmd)
	a.topologyFlag(cmd)
	installCommandFlag(cmd, &run.InstallCommand)
	flags := cmd.PersistentFlags()
	flags.BoolVar(&run.DeleteEmptyDirData, "delete-emptydir-data", false, "let the drain evict pods with an emptyDir volume, whose content is lost")
	flags.BoolVar(&run.Force, "force", false, "let the drain evict pods that no controller would replace")
	flags.DurationVar(&run.DrainTimeout, "drain-timeout", 15*time.Minute, "how long pods may take to leave; 0 sets no limit")

	return workflowCommand(cmd, workflow, func(cmd *cobra.Command, _ []string, chosen phases.Workflow[*phases.UpgradeRun]) error {
		run.Options = a.options()
		run.Omitted = slices.DeleteFunc(workflow.Names(), func(name string) bool { return slices.Contains(chosen.Names(), name) })
		defer run.Close()
		err := chosen.Run(cmd.Context(), run, a.progress)
		if refusal, refused := errors.AsType[*bootstrap.Refusal](err); refused {
			return &bootstrap.Refusal{Findings: slices.Concat(refusal.Findings, run.Unfinished())}
		} else if err != nil {
			return errors.Join(err, printFindings(a.progress, run.Unfinished()))
		}
		return report(a, slices.Concat(run.Findings, run.Unfinished()), run.Result, func(w io.Writer) {
			switch result := run.Result; {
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

// confirmAfter shows the warnings that bear on a question before it is asked.
func (a *app) confirmAfter(question string, warnings bootstrap.Findings) error {
	if !a.flags.yes && !a.flags.dryRun {
		if err := printFindings(a.Err, warnings); err != nil {
			return err
		}
	}
	return a.confirm(question)
}

func (a *app) upgradeRestoreCommand() *cobra.Command {
	var installCommand string
	cmd := &cobra.Command{
		Use:   "restore [BACKUP]",
		Short: "Take this node back to a backup",
		Long: `Puts back kubeadm, the kubelet and the files of a backup that an upgrade or a migration
took, and restarts the kubelet. BACKUP is a folder in ` + host.BackupDir + `;
by default it is the newest. The present files are backed up first.

It needs no API server. It never restores etcd, and changes no object but the cordon and
the lock of an unfinished upgrade.`,
		Example: `  kubeadm-vsphere upgrade restore --install-command ` + exampleInstallCommand,
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			h, err := a.openNode("")
			if err != nil {
				return err
			}
			if err := node.NeedRoot(h); err != nil {
				return err
			}
			unlock, _, err := a.kubeletTrial(h).Lock(cmd.Context(), "upgrade restore")
			if err != nil {
				return err
			}
			defer unlock()
			restore, err := upgrade.OpenRestore(cmd.Context(), upgrade.Installer{Host: h, Command: installCommand, Output: a.progress}, append(args, "")[0])
			if err != nil {
				return err
			}
			return a.restore(restore, func() (*kube.Client, error) { return upgrade.Connect(h, a.flags.kubeconfig) })
		},
	}
	installCommandFlag(cmd, &installCommand)
	return cmd
}

func (a *app) restore(restore *upgrade.Restore, connect func() (*kube.Client, error)) error {
	risks := restore.Check().Ignore(a.flags.ignoreChecks)
	if err := risks.Err(); err != nil {
		return err
	}
	fields := struct {
		Backup  string `json:"backup"`
		Version string `json:"version"`
	}{restore.Backup.Dir, restore.Backup.Kubernetes}
	if err := a.confirmAfter(fmt.Sprintf("Take this node of the cluster at %s back to %s, from %s?", node.Server(restore.Installer.Host), fields.Version, fields.Backup), risks); err != nil {
		return err
	}
	left, err := restore.Run(a.ctx)
	if err != nil {
		return fmt.Errorf("%w. The restore is not finished: remove the cause and run it again", err)
	}
	cordon, err := restore.Finish(a.ctx, connect)
	if err != nil {
		return err
	}
	return report(a, slices.Concat(risks, left, cordon), fields, func(w io.Writer) {
		if !a.flags.dryRun {
			_, _ = fmt.Fprintf(w, "This node has the files of %s again, and its kubelet %s is healthy.\n", fields.Backup, fields.Version)
		}
	})
}
