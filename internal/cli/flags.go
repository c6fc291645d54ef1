package cli

import (
	"context"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/input"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

type commonFlags struct {
	outputFlags
	config, topology, bundle string
	kubeconfig, kubeContext  string
	ignoreChecks             []string
	yes                      bool
	timeout                  time.Duration
	verbosity                int
}

// outputFlags are the flags that decide what is printed.
type outputFlags struct {
	output, progress string
	dryRun           bool
}

func (f *outputFlags) addTo(flags *pflag.FlagSet) {
	flags.StringVarP(&f.output, "output", "o", "table", "the result's `format`: table, json or yaml")
	flags.StringVar(&f.progress, "progress", "text", "the `format` of standard error: text, or json for one event a line")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print every change and make none")
}

// outputFlagsOf finds those flags among arguments that may be wrong.
func outputFlagsOf(args []string) (found outputFlags) {
	if len(args) > 0 && slices.Contains([]string{"completion", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd}, args[0]) {
		return found // a shell reads what these print
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	flags.BoolP("help", "h", false, "")
	found.addTo(flags)
	// The command's own parsing reports what is wrong.
	_ = flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		_ = flag.Value.Set(value)
		return nil
	})
	return found
}

func (a *app) addCommonFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVar(&a.flags.config, "config", "", "the cluster's `file` (default cluster.yaml)")
	flags.StringVar(&a.flags.kubeconfig, "kubeconfig", "", "the kubeconfig `file`; by default the one that kubectl would use")
	flags.StringVar(&a.flags.kubeContext, "context", "", "the kubeconfig's `context`; by default its current one")
	a.flags.addTo(flags)
	flags.StringSliceVar(&a.flags.ignoreChecks, "ignore-checks", nil, "check `ids` whose errors become warnings")
	flags.BoolVar(&a.flags.yes, "yes", false, "do not ask before making changes")
	flags.DurationVar(&a.flags.timeout, "timeout", 0, "give up after this long; by default each wait has its own limit")
	flags.IntVarP(&a.flags.verbosity, "v", "v", 0, "log `level` of the Kubernetes client; 6 lists its requests")

	_ = root.RegisterFlagCompletionFunc("ignore-checks", cobra.FixedCompletions(checks.IDs(), cobra.ShellCompDirectiveNoFileComp))
	_ = root.RegisterFlagCompletionFunc("output", func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return outputFormats(cmd), cobra.ShellCompDirectiveNoFileComp
	})
}

// topologyFlag lets a saved topology replace vCenter.
func (a *app) topologyFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&a.flags.topology, "topology", "", "a `file` from 'discover --save' to read in place of vCenter")
}

// bundleFlag lets a bundle replace cluster.yaml and vCenter.
func (a *app) bundleFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&a.flags.bundle, "bundle", "", "a rendered `folder` to read in place of cluster.yaml and vCenter")
}

// moreOutputs is the annotation in which a command lists, with commas, its further values for -o.
const moreOutputs = "outputs"

func outputFormats(cmd *cobra.Command) []string {
	formats := []string{"table", "json", "yaml"}
	if more := cmd.Annotations[moreOutputs]; more != "" {
		formats = append(formats, strings.Split(more, ",")...)
	}
	return formats
}

// begin checks the common flags and applies them, before any command runs.
func (a *app) begin(cmd *cobra.Command, _ []string) error {
	if err := cmd.ValidateRequiredFlags(); err != nil {
		return err
	}
	if err := cmd.ValidateFlagGroups(); err != nil {
		return err
	}
	if formats := outputFormats(cmd); !slices.Contains(formats, a.flags.output) {
		return fmt.Errorf("-o %s is no format; use one of: %s", a.flags.output, strings.Join(formats, ", "))
	}
	if a.flags.progress != "text" && a.flags.progress != "json" {
		return fmt.Errorf("--progress %s is no format; use text or json", a.flags.progress)
	}
	if a.format != (outputFlags{}) {
		a.format = a.flags.outputFlags
	}
	for _, id := range a.flags.ignoreChecks {
		if check, known := checks.Lookup(id); !known {
			return fmt.Errorf("--ignore-checks: there is no check %q; %s", id, input.Suggest(id, checks.IDs()))
		} else if check.NotIgnorable {
			return fmt.Errorf("--ignore-checks: %s guards data and cannot be ignored", id)
		}
	}
	if a.flags.timeout < 0 {
		return fmt.Errorf("--timeout %s is negative", a.flags.timeout)
	}
	a.ctx = cmd.Context()
	if a.flags.timeout > 0 {
		reason := wait.TimeoutError(fmt.Sprintf("--timeout %s has passed", a.flags.timeout))
		a.ctx, a.stopTimeout = context.WithTimeoutCause(a.ctx, a.flags.timeout, reason)
		cmd.SetContext(a.ctx)
	}
	a.started = true
	return a.configureKlog()
}

func (a *app) configureKlog() error {
	// From level 7 on, client-go logs headers and bodies, and with them Secrets.
	const highestSafeLevel = 6
	var log io.Writer = a.progress
	if a.flags.verbosity <= 0 {
		log = io.Discard
	}
	settings := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(settings)
	klog.SetOutput(log)
	level := strconv.Itoa(min(max(a.flags.verbosity, 0), highestSafeLevel))
	return settings.Parse([]string{"-v=" + level, "-logtostderr=false", "-stderrthreshold=FATAL", "-one_output"})
}
