package cli

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) certsCommand() *cobra.Command {
	run := &phases.CertsRun{}
	cmd := &cobra.Command{
		Use:   "certs",
		Short: "List when each certificate of each node expires",
		Long: `Asks every node over SSH for its certificates and kubeconfigs, the CAs and the kubelet's
included. It changes nothing, and needs no API server. One that expires within 30 days is a
warning, and within 7 an error.`,
		Example: `  kubeadm-vsphere certs
  kubeadm-vsphere certs -o json | jq '.certificates | min_by(.expires)'`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.Certs(), run)
			return report(a, run.Findings, run.Result, err, printCertificates)
		},
	}
	a.topologyFlag(cmd)
	cmd.AddCommand(a.certsRenewCommand())
	return cmd
}

func printCertificates(w io.Writer, result *phases.CertsResult) {
	if len(result.Certificates) == 0 {
		_, _ = fmt.Fprintln(w, "No certificate was found.")
		return
	}
	now := time.Now()
	term.Table(w, []string{"NODE", "CERTIFICATE", "EXPIRES", "LEFT", "RENEWED BY"},
		lists.Map(result.Certificates, func(c phases.Certificate) []string {
			renewer := "up"
			if c.Rotates && !c.Due(now) {
				renewer = "the kubelet"
			} else if c.NotRenewable != "" {
				renewer = "you"
			}
			return []string{c.Node, c.Name, c.Expires.Format("2006-01-02 15:04 MST"), c.Left(now), renewer}
		}))
}

// describeCertificates is the line of `status`.
func describeCertificates(certificates []phases.Certificate) string {
	first := slices.MinFunc(certificates, func(a, b phases.Certificate) int { return a.Expires.Compare(b.Expires) })
	return fmt.Sprintf("of %s read, %s of %s is first: it %s",
		term.Count(len(certificates), "certificate"), first.Name, first.Node, first.Expiry(time.Now()))
}

func (a *app) certsRenewCommand() *cobra.Command {
	run := &phases.CertsRenewRun{}
	cmd := &cobra.Command{
		Use:   "renew",
		Short: "Renew the control planes' certificates now, and the kubelets' that are due",
		Long: `Has kubeadm renew the certificates and kubeconfigs of one control plane at a time, restarts
each component, and reads its served certificate back. A control plane that fails with them
gets its earlier files back. Then it renews the kubelets' certificates that are due.

It also works once they have expired, with the API server refusing everyone. No node joins
anew, and no private key leaves its node. An external or expired CA is refused.`,
		Example: `  kubeadm-vsphere certs renew --dry-run
  kubeadm-vsphere certs renew --yes`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.CertsRenew(), run)
			return report(a, run.Findings, run.Result, err, func(w io.Writer, result *phases.UpResult) {
				switch {
				case !result.Changed:
					_, _ = fmt.Fprintln(w, "\nNothing was changed.")
				case result.Verified:
					_, _ = fmt.Fprintln(w, "\nThe certificates are renewed and in use. A copy of an admin.conf keeps its old date.")
				case err == nil:
					_, _ = fmt.Fprintln(w, "\nThe certificates are renewed, as far as the findings allow.")
				default:
					_, _ = fmt.Fprintln(w, "\nNot all is done. The same command goes on from here.")
				}
			})
		},
	}
	cmd.Flags().IntVar(&run.MaxUnavailable, "max-unavailable", 1, "how many workers' kubelets may be restarted at a time, up to 10")
	return cmd
}
