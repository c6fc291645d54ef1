package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

const archiveContent = `The archive holds a verified snapshot of etcd, the PKI, the encryption keys and cluster.yaml.
Whoever can read it owns the cluster, so its mode is 0600, and --recipient encrypts it. The file
appears only once it has proved whole, and replaces nothing but an earlier archive.`

func (a *app) backupCommand() *cobra.Command {
	run := &phases.BackupRun{}
	cmd := &cobra.Command{
		Use:   "backup --out FILE",
		Short: "Save etcd and the cluster's keys in one archive",
		Long:  "Makes an archive on a control plane, and fetches it over SSH. It needs no API server.\n\n" + archiveContent,
		Example: `  kubeadm-vsphere backup --out prod.tar.gz
  kubeadm-vsphere backup --out prod.tar.gz.age --recipient "$(age-keygen -y key.txt)"`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.Backup(), run)
			return report(a, run.Findings, ifDone(run.Result, err), err, printBackup)
		},
	}
	archiveFlags(cmd, &run.Out, &run.Recipient)
	_ = cmd.MarkFlagRequired("out")
	a.topologyFlag(cmd)
	return cmd
}

func (a *app) hostBackupCommand() *cobra.Command {
	run := &phases.HostBackupRun{}
	cmd := &cobra.Command{
		Use:   "backup",
		Short: "Save etcd and the cluster's keys on this control plane",
		Long: "Does on this control plane what 'backup' does over SSH. It takes cluster.yaml from --config or the\n" +
			"working folder, or else from the backup timer.\n\n" + archiveContent,
		Example: `  kubeadm-vsphere host backup --out /mnt/backups/before-the-change.tar.gz`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.HostBackup(), run)
			return report(a, run.Findings, ifDone(run.Result, err), err, printBackup)
		},
	}
	archiveFlags(cmd, &run.Out, &run.Recipient)
	cmd.Flags().BoolVar(&run.Scheduled, "scheduled", false, "do what the timer does: add an archive to its folder, and remove the oldest")
	cmd.Flags().StringVar(&run.RequestFile, "request", "", "what 'backup' knows of the cluster")
	_ = cmd.Flags().MarkHidden("request")
	return cmd
}

func archiveFlags(cmd *cobra.Command, out, recipient *string) {
	cmd.Flags().StringVar(out, "out", "", "the archive's `file`")
	cmd.Flags().StringVar(recipient, "recipient", "", "an age public `key` to encrypt the archive to")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		// A failed "$(age-keygen -y ...)" must not yield a readable archive.
		if *recipient == "" && cmd.Flags().Changed("recipient") {
			return diag.Inputf("--recipient is empty: give an age public key, or leave the flag out for an archive that is not encrypted")
		}
		return nil
	}
}

func printBackup(w io.Writer, result *phases.BackupResult) {
	if result.Taken.IsZero() {
		return // a dry run
	}
	protection := "It is not encrypted, and holds the cluster's keys and Secrets."
	if result.Encrypted {
		protection = "It is encrypted, and of no use without the private key."
	}
	_, _ = fmt.Fprintf(w, "%s (%.1f MiB) has the cluster as %s held it at %s.\n%s\n",
		result.File, float64(result.Size)/(1<<20), result.Node, result.Taken.Format(time.RFC3339), protection)
	for _, file := range result.Pruned {
		_, _ = fmt.Fprintln(w, "Removed", file)
	}
}

// describeBackups is status's line.
func describeBackups(backups []phases.StatusBackup) string {
	return strings.Join(lists.Map(backups, func(b phases.StatusBackup) string {
		if b.Taken.IsZero() {
			return "none yet on " + b.Node
		}
		return duration.HumanDuration(max(0, time.Since(b.Taken))) + " ago on " + b.Node
	}), ", ")
}
