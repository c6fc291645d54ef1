package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

func (a *app) hostCertsCommand() *cobra.Command {
	run := &phases.HostCertsRun{}
	cmd := &cobra.Command{
		Use:     "certs",
		Short:   "List when each certificate of this node expires",
		Long:    "Does on this node what 'certs' does over SSH. It changes nothing, and needs no API server.",
		Example: "  kubeadm-vsphere host certs",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.HostCerts(), run)
			return report(a, run.Findings, run.Result, err, printCertificates)
		},
	}
	for _, child := range []*cobra.Command{a.hostCertsRenewCommand(), a.hostCertsSignCommand()} {
		a.bundleFlag(child)
		a.topologyFlag(child)
		cmd.AddCommand(child)
	}
	return cmd
}

func (a *app) hostCertsRenewCommand() *cobra.Command {
	run := &phases.HostCertsRenewRun{}
	cmd := &cobra.Command{
		Use:   "renew",
		Short: "Renew the certificates of this node that are due",
		Long: `Does on this node what 'certs renew' does over SSH. Run it on one control plane at a time.
Where etcd's certificates have expired on several, it leaves the first ones waiting for a
quorum: run it there again after the others.

A worker cannot sign its kubelet's certificate, and takes it from 'host certs sign'.`,
		Example: `  kubeadm-vsphere host certs renew --bundle bundle --all
  kubeadm-vsphere host certs renew --bundle bundle --kubelet-certificate new.crt`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.HostCertsRenew(), run)
			return report(a, run.Findings, ifDone(run.Result, err), err, func(w io.Writer, result *phases.HostCertsRenewResult) {
				switch {
				case len(result.Renewed) == 0:
					_, _ = fmt.Fprintf(w, "%s has no certificate to renew.\n", result.Node)
				case result.Waiting:
					_, _ = fmt.Fprintf(w, "%s has new certificates, and its etcd member has no quorum.\n"+
						"Run this on the other control planes, and then here again.\n", result.Node)
				case !run.DryRun:
					_, _ = fmt.Fprintf(w, "%s has renewed %s.\n", result.Node, strings.Join(result.Renewed, ", "))
				}
			})
		},
	}
	cmd.Flags().BoolVar(&run.All, "all", false, "renew a control plane's certificates also if none is due")
	cmd.Flags().StringVar(&run.KubeletCertificate, "kubelet-certificate", "", "on a worker, the `file` that 'host certs sign' has printed")
	return cmd
}

func (a *app) hostCertsSignCommand() *cobra.Command {
	run := &phases.HostCertsSignRun{}
	cmd := &cobra.Command{
		Use:   "sign",
		Short: "Give a worker's kubelet certificate new dates, on a control plane",
		Long: `Prints a certificate for the same Node and the same public key, valid for a year. It signs
only one that this cluster's CA has signed before, and whose Node exists. Neither file holds
a secret. The old one is kubeletCertificate in the worker's 'host report -o json'.`,
		Example: "  kubeadm-vsphere host certs sign --bundle bundle --certificate old.crt >new.crt",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.HostCertsSign(), run)
			return reportFile(a, run.Findings, ifDone(run.Result, err), err, func(result *phases.HostCertsSignResult) ([]byte, error) {
				return []byte(result.Certificate), nil
			})
		},
	}
	cmd.Flags().StringVar(&run.File, "certificate", "", "the `file` with the kubelet's present certificate")
	_ = cmd.MarkFlagRequired("certificate")
	return cmd
}
