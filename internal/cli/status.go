package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

// What fits on one screen.
const (
	mostStatusNodes    = 12
	mostStatusRows     = 6
	mostStatusFindings = 3
)

func (a *app) statusCommand() *cobra.Command {
	run := &phases.StatusRun{}
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the cluster on one screen",
		Long: `Shows each node beside its VM, etcd, the addons, the certificates, the work that is left, and
the gravest of doctor's findings. A large cluster is summed up by pool, with the nodes that
need attention; -o json has every node and finding. It changes nothing, and installs nothing
on a node.

It needs no kubeconfig: unless one is named, or the usual one leads to this cluster, it gets
its access from a control plane over SSH. If the API server or SSH fails, it shows what vCenter
knows. If vCenter fails, it shows what the cluster knows, and for that it needs a kubeconfig.

The cluster is healthy only if all was looked at: no error is found, every VM of a pool runs
and is a Ready Node, and etcd's members and the addons' pods are all well. The exit status is
1 if an error is found, and otherwise 3 if the API server or vCenter gave no answer. Failing
those, it is 1 if a VM has not joined or a Node is not Ready.`,
		Example: `  kubeadm-vsphere status
  kubeadm-vsphere status -o json | jq -e .healthy`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			run.Options = a.options()
			err := execute(a, cmd, phases.Status(), run)
			if a.structured() || run.Result == nil {
				return report(a, run.Findings, run.Result, err, nil)
			}
			shown := gravest(run.Findings)
			if refusalOf(err) != nil {
				err = shown.Err() // the refusal would bring back every error
			}
			return report(a, shown, run.Result, err, func(w io.Writer, result *phases.StatusResult) {
				printStatus(w, result, run.Findings, len(shown))
			})
		},
	}
	cmd.Flags().StringVar(&run.Objects, "objects", "", "a `file` from 'kubectl get -o json' to read in place of the cluster")
	return cmd
}

// gravest picks the findings that are printed. A warning of drift is left to `plan`.
func gravest(findings bootstrap.Findings) bootstrap.Findings {
	shown := slices.DeleteFunc(bySeverity(findings), func(f bootstrap.Finding) bool {
		return f.Severity == bootstrap.SeverityInfo || f.Severity == bootstrap.SeverityWarning && f.Check == checks.Drift.ID
	})
	return shown[:min(len(shown), mostStatusFindings)]
}

func printStatus(w io.Writer, result *phases.StatusResult, findings bootstrap.Findings, shown int) {
	noControlPlane := slices.ContainsFunc(findings, func(f bootstrap.Finding) bool { return f.Check == checks.NoControlPlane.ID })
	if noControlPlane && len(result.Nodes) == 0 {
		_, _ = fmt.Fprintf(w, "Cluster %s (%s) has no VM.\n", result.Cluster, result.KubernetesVersion)
		return
	}
	_, _ = fmt.Fprintf(w, "Cluster %s (%s) %s.\n\n", result.Cluster, result.KubernetesVersion, statusVerdict(result, findings))
	if len(result.Nodes) > mostStatusNodes {
		printPools(w, result)
	} else if len(result.Nodes) > 0 {
		printStatusNodes(w, result.Nodes)
		_, _ = fmt.Fprintln(w)
	}

	line := func(title, text string) { _, _ = fmt.Fprintf(w, "%-12s %s\n", title+":", term.Line(text)) }
	if etcd := result.Etcd; etcd != nil {
		line("etcd", fmt.Sprintf("%d of %s healthy; its quorum is %d", etcd.Healthy, term.Count(etcd.Members, "member"), etcd.Quorum))
	}
	if len(result.Addons) > 0 {
		line("Addons", describeAddons(result.Addons))
	}
	if len(result.Certificates) > 0 {
		line("Certs", describeCertificates(result.Certificates)+describeUnreadCertificates(result))
	}
	if len(result.Backups) > 0 {
		line("Backups", describeBackups(result.Backups))
	}
	for _, work := range result.Work {
		line("Pending", describeWork(work, result.KubernetesVersion))
	}
	unchecked := lists.Filter(findings, func(f bootstrap.Finding) bool { return f.Check == checks.NotChecked.ID })
	if len(unchecked) > 0 {
		line("Not checked", term.List(lists.SortedSet(lists.Map(unchecked, func(f bootstrap.Finding) string { return f.Subject }))))
	}
	more := "`kubeadm-vsphere plan` lists every difference from cluster.yaml"
	if hidden := len(findings) - findings.Count(bootstrap.SeverityInfo) - shown; hidden > 0 {
		more += fmt.Sprintf("; `doctor` or -o json has %s", term.Count(hidden, "more finding"))
	}
	line("See also", more)
}

func statusVerdict(result *phases.StatusResult, findings bootstrap.Findings) string {
	unwell := findings.Err() != nil || slices.ContainsFunc(result.Nodes, func(n phases.StatusNode) bool {
		return n.Ready != nil && !n.IsReady()
	})
	switch {
	case result.Healthy:
		return "is healthy"
	case unwell:
		return "is not healthy"
	}
	return "is not shown to be healthy"
}

func nodeState(node phases.StatusNode) string {
	state := "NotReady"
	switch {
	case node.Joined == nil:
		state = "unknown"
	case !*node.Joined:
		state = "not joined"
	case node.IsReady():
		state = "Ready"
	}
	if node.Cordoned {
		state += ", cordoned"
	}
	return state
}

func printStatusNodes(w io.Writer, nodes []phases.StatusNode) {
	term.Table(w, []string{"NODE", "POOL", "STATUS", "VERSION", "ADDRESSES", "POWER", "VM"},
		lists.Map(nodes, func(n phases.StatusNode) []string {
			return []string{n.Name, n.Pool, nodeState(n), n.Version, strings.Join(n.IPs, ","), string(n.Power), n.VM}
		}))
}

// printPools sums the nodes up, and lists those of which something bad is known.
func printPools(w io.Writer, result *phases.StatusResult) {
	var pools []string
	nodesOf := map[string][]phases.StatusNode{}
	for _, node := range result.Nodes {
		pools, nodesOf[node.Pool] = lists.Union(pools, node.Pool), append(nodesOf[node.Pool], node)
	}
	var rows [][]string
	for _, pool := range pools[:min(len(pools), mostStatusRows-1)] {
		rows = append(rows, poolRow(pool, nodesOf[pool]))
	}
	if rest := pools[len(rows):]; len(rest) == 1 {
		rows = append(rows, poolRow(rest[0], nodesOf[rest[0]]))
	} else if len(rest) > 1 {
		nodes := lists.FlatMap(rest, func(pool string) []phases.StatusNode { return nodesOf[pool] })
		rows = append(rows, poolRow(term.Count(len(rest), "other"), nodes))
	}
	term.Table(w, []string{"POOL", "NODES", "READY", "RUNNING", "VERSIONS"}, rows)
	_, _ = fmt.Fprintln(w)

	powerKnown := slices.ContainsFunc(result.Nodes, hasVM)
	unwell := lists.Filter(result.Nodes, func(n phases.StatusNode) bool {
		return n.Ready != nil && !n.IsReady() || n.Cordoned || powerKnown && !n.IsRunning()
	})
	if len(unwell) == 0 {
		return
	}
	printStatusNodes(w, unwell[:min(len(unwell), mostStatusRows)])
	if len(unwell) > mostStatusRows {
		_, _ = fmt.Fprintf(w, "and %d more that need attention\n", len(unwell)-mostStatusRows)
	}
	_, _ = fmt.Fprintln(w)
}

func hasVM(node phases.StatusNode) bool { return node.VM != "" }

func poolRow(name string, nodes []phases.StatusNode) []string {
	count := func(holds, known func(phases.StatusNode) bool) string {
		if !slices.ContainsFunc(nodes, known) {
			return "unknown"
		}
		return strconv.Itoa(len(lists.Filter(nodes, holds)))
	}
	running := map[string]int{}
	for _, node := range nodes {
		running[node.Version]++
	}
	delete(running, "")
	versions := slices.Sorted(maps.Keys(running))
	if len(versions) > 1 {
		versions = lists.Map(versions, func(version string) string { return fmt.Sprintf("%s (%d)", version, running[version]) })
	}
	return []string{
		name, strconv.Itoa(len(nodes)),
		count(phases.StatusNode.IsReady, func(n phases.StatusNode) bool { return n.Ready != nil }),
		count(phases.StatusNode.IsRunning, hasVM), term.List(versions),
	}
}

func describeAddons(addons []phases.StatusAddon) string {
	unready := lists.Filter(addons, func(a phases.StatusAddon) bool { return !a.IsReady() })
	text := fmt.Sprintf("%d of %d ready", len(addons)-len(unready), len(addons))
	if len(unready) == 0 {
		return text
	}
	return text + "; " + term.List(lists.Map(unready, func(a phases.StatusAddon) string {
		return fmt.Sprintf("%s has %d of %s", a.Name, a.Ready, term.Count(a.Desired, "pod"))
	}))
}

func describeUnreadCertificates(result *phases.StatusResult) string {
	read := sets.New(lists.Map(result.Certificates, func(c phases.Certificate) string { return c.Node })...)
	unread := lists.Filter(result.Nodes, func(n phases.StatusNode) bool { return n.Joined != nil && *n.Joined && !read.Has(n.Name) })
	if len(unread) == 0 {
		return ""
	}
	return "; not read: those of " + term.List(lists.Map(unread, func(n phases.StatusNode) string { return n.Name }))
}

func describeWork(work phases.StatusWork, version string) string {
	what := map[string]string{
		"join": "not joined", "change": "not as cluster.yaml says", "upgrade": "behind " + version, "remove": "no VM in a pool",
		"lock": "holding the cluster's lock", "unfinished-upgrade": "in an unfinished upgrade",
	}[string(work.Kind)]
	return what + ": " + term.List(work.Subjects)
}
