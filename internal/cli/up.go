package cli

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) planCommand() *cobra.Command {
	run := &phases.UpRun{}
	var exitCode bool
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "List every difference between cluster.yaml and what is there",
		Long: `Reads vCenter, asks each node over SSH, reads the cluster if there is one, and lists what
'up' would do: VMs, hosts, init, joins, upgrades, labels and taints, kubelet settings and addons.
It changes nothing, and needs no kubeconfig.

With --objects it touches no node and no API server, and says what it could not check.`,
		Example: `  kubeadm-vsphere plan
  kubeadm-vsphere plan --exit-code -o json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.prepareUp(run); err != nil {
				return err
			}
			err := execute(a, cmd, phases.Plan(), run)
			a.differs = exitCode && run.Pending()
			return report(a, run.Findings, run.Result, err, func(w io.Writer, _ *phases.UpResult) { printPlanned(w, run) })
		},
	}
	a.addUpFlags(cmd, run)
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 4 if there are changes and no error")
	cmd.Flags().StringVar(&run.Objects, "objects", "", "read this `file`, the output of kubectl get, in place of the cluster and the nodes")
	return cmd
}

func (a *app) upCommand() *cobra.Command {
	run := &phases.UpRun{}
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Make the cluster what cluster.yaml says: start, grow, change or upgrade it",
		Long: `Shows the plan, asks, makes the changes over SSH, and proves the result: the Nodes are
Ready, and TCP reaches pods on other nodes.

Control planes go one at a time, and one that fails stops the run. Workers go side by side;
one that is down or fails is reported, and the rest goes on. Running it again is safe: it
resumes a run that was cut short, and changes nothing in a cluster that is up to date.`,
		Example: `  kubeadm-vsphere up
  kubeadm-vsphere up --yes --max-unavailable 3
  kubeadm-vsphere up --prune`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := a.prepareUp(run); err != nil {
				return err
			}
			if run.MaxUnavailable < 1 {
				return diag.Inputf("--max-unavailable %d would let no worker change; give 1 or more", run.MaxUnavailable)
			}
			err := execute(a, cmd, phases.Up(), run)
			return report(a, run.Findings, run.Result, err, func(w io.Writer, _ *phases.UpResult) {
				printUp(w, run, err, "The same command goes on from here.")
			})
		},
	}
	a.addUpFlags(cmd, run)
	flags := cmd.Flags()
	flags.IntVar(&run.MaxUnavailable, "max-unavailable", 1, "how many workers may be drained or restarted at a time")
	flags.BoolVar(&run.Prune, "prune", false, "remove the Nodes whose VM has left cluster.yaml, and destroy those VMs that this tool has made")
	flags.BoolVar(&run.VMsOnly, "vms-only", false, "make and start the VMs of machines, and leave them bare, as for 'restore'")
	flags.DurationVar(&run.DrainTimeout, "drain-timeout", 15*time.Minute,
		"how long pods may take to leave a node for its upgrade; 0 sets no limit")
	return cmd
}

// addUpFlags adds the flags that bear on the plan.
func (a *app) addUpFlags(cmd *cobra.Command, run *phases.UpRun) {
	a.topologyFlag(cmd)
	flags := cmd.Flags()
	flags.IntVar(&run.Parallel, "parallel", 10, "how many nodes to work on at a time")
	flags.BoolVar(&run.Adopt, "adopt", false, "take over a cloud provider or CSI driver that was installed by hand or by Helm")
	addDrainFlags(cmd, run)
}

func addDrainFlags(cmd *cobra.Command, run *phases.UpRun) {
	flags := cmd.Flags()
	flags.BoolVar(&run.DeleteEmptyDirData, "delete-emptydir-data", false,
		"let a drain evict pods with an emptyDir volume, whose content is lost")
	flags.BoolVar(&run.Force, "force", false, "let a drain evict pods that no controller would replace")
}

func (a *app) prepareUp(run *phases.UpRun) error {
	if run.Parallel < 1 {
		return diag.Inputf("--parallel %d would work on no node; give 1 or more", run.Parallel)
	}
	run.Options = a.options()
	return nil
}

func printPlanned(w io.Writer, run *phases.UpRun) {
	switch count := len(run.Result.Changes); {
	case count > 0:
		_, _ = fmt.Fprintf(w, "\n%s. Nothing was changed.\n", term.Count(count, "change"))
	case run.VMsOnly:
		_, _ = fmt.Fprintln(w, "There is no VM to make or start.")
	case run.Objects == "" && isWhollyCompared(run.Findings):
		_, _ = fmt.Fprintln(w, "The cluster is up to date.")
	default:
		_, _ = fmt.Fprintln(w, "There is nothing to change, apart from what the findings name.")
	}
}

// isWhollyCompared reports whether no finding tells of a difference that stays, or of a node that was not looked at.
func isWhollyCompared(findings bootstrap.Findings) bool {
	partial := []string{
		checks.Drift.ID, checks.ChangePending.ID, checks.VMOutdated.ID, checks.VMNotOurs.ID, checks.PowerOnUnsafe.ID,
		checks.HostUnreachable.ID, checks.VMPoweredOff.ID, checks.VMUnreachable.ID, checks.ToolsNotRunning.ID,
	}
	return findings.Err() == nil && !slices.ContainsFunc(findings, func(f bootstrap.Finding) bool {
		return slices.Contains(partial, f.Check) || f.Check == checks.NotChecked.ID && f.Severity == bootstrap.SeverityWarning
	})
}

func printUp(w io.Writer, run *phases.UpRun, err error, resumption string) {
	result := run.Result
	switch {
	case run.DryRun:
		printPlanned(w, run)
	case err != nil && result.Changed:
		_, _ = fmt.Fprintf(w, "\nNot all is done. %s\n", resumption)
	case err != nil:
		_, _ = fmt.Fprintln(w, "Nothing was changed.")
	case !result.Changed:
		printPlanned(w, run)
	case run.VMsOnly:
		_, _ = fmt.Fprintf(w, "\nMade %s. The VMs run, and nothing was done in them.\n", term.Count(len(result.Changes), "change"))
	case result.Verified:
		_, _ = fmt.Fprintf(w, "\nMade %s, and the Nodes are Ready.\n", term.Count(len(result.Changes), "change"))
	default:
		_, _ = fmt.Fprintf(w, "\nMade %s, as far as the findings allow.\n", term.Count(len(result.Changes), "change"))
	}
	started := slices.ContainsFunc(result.Changes, func(c phases.Change) bool { return c.Action == "init" })
	if err == nil && result.Changed && started {
		_, _ = fmt.Fprintln(w, "Use the cluster:  (umask 077; kubeadm-vsphere kubeconfig >admin.conf) && export KUBECONFIG=$PWD/admin.conf")
	}
}
