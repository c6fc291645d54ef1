package run

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

// IgnoreChecks lists the checks whose errors are warnings: those of the options and of the loaded cluster.yaml.
// It holds none that guards data.
func (c *Context) IgnoreChecks() []string {
	return slices.DeleteFunc(slices.Concat(c.options.IgnoreChecks, c.ignoredByCluster()), guardsData)
}

// UsePublished gives a run without cluster.yaml the ignoreChecks that the cluster has published.
func (c *Context) UsePublished(cluster *bootstrap.Cluster) { c.published = cluster }

func (c *Context) ignoredByCluster() []string {
	if cluster := cmp.Or(c.published, c.config); cluster != nil {
		return cluster.IgnoreChecks
	}
	return nil
}

func guardsData(id string) bool {
	check, _ := checks.Lookup(id)
	return check.NotIgnorable
}

// Note keeps findings, each once, and returns the refusal if any finding of the run is an error that is not ignored.
func (c *Context) Note(findings ...bootstrap.Finding) error {
	var shown bootstrap.Findings
	for _, finding := range findings {
		twin := finding.Check == checks.HostnameTwin.ID
		switch {
		case finding.Severity != bootstrap.SeverityError && slices.Contains(c.ignoredByCluster(), finding.Check) && !guardsData(finding.Check):
		case twin && c.host != nil: // a command on a node pins that node, and the others are not its concern
		case twin && c.willConnect:
			c.twins = append(c.twins, finding)
		default:
			shown = append(shown, finding)
		}
	}
	for _, finding := range shown.Ignore(c.IgnoreChecks()) {
		if c.noted[finding] {
			continue
		}
		c.noted[finding] = true
		*c.findings = append(*c.findings, finding)
		c.emit(Event{Type: FindingEvent, Finding: &finding})
	}
	return c.findings.Err()
}

// Judge is Note for the results of a check that can also fail.
func (c *Context) Judge(findings bootstrap.Findings, err error) error {
	return cmp.Or(err, c.Note(findings...))
}

// noteTwins notes the hostname-twin findings that waited for the cluster, except for VMs whose Node has its provider ID.
func (c *Context) noteTwins(ctx context.Context, client *kube.Client) {
	twins := c.twins
	if len(twins) == 0 {
		return
	}
	c.twins, c.willConnect = nil, false
	bound := map[string]bool{}
	if nodes, err := client.CoreV1().Nodes().List(ctx, metav1.ListOptions{}); err == nil { // otherwise every warning stands
		for i := range nodes.Items {
			bound[bootstrap.ProviderID(identity.BoundUUID(&nodes.Items[i]))] = true
		}
	}
	unpinned := map[string]bool{}
	for _, node := range c.plan.Nodes {
		if !bound[node.ProviderID] {
			unpinned[node.VM.Name] = true
		}
	}
	_ = c.Note(slices.DeleteFunc(twins, func(f bootstrap.Finding) bool { return !unpinned[f.Subject] })...) // warnings refuse nothing
}
