package converge

import (
	"sync"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// Outcome is what has become of the nodes so far. It is safe for concurrent use.
type Outcome struct {
	mu              sync.Mutex
	changed, failed map[string]bool
	findings        bootstrap.Findings
}

// Begin notes that a node is being changed.
func (o *Outcome) Begin(node string) { o.mark(&o.changed, node) }

// Fail takes a node out of the rest of the work.
func (o *Outcome) Fail(node string, why bootstrap.Findings) {
	o.mark(&o.failed, node)
	o.Add(why...)
}

func (o *Outcome) mark(set *map[string]bool, node string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if *set == nil {
		*set = map[string]bool{}
	}
	(*set)[node] = true
}

// Add keeps findings for the end of the run.
func (o *Outcome) Add(findings ...bootstrap.Finding) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.findings = lists.Union(o.findings, findings...)
}

// Take returns the findings so far, and forgets them.
func (o *Outcome) Take() bootstrap.Findings {
	o.mu.Lock()
	defer o.mu.Unlock()
	findings := o.findings
	o.findings = nil
	return findings
}

// Changed reports whether any work on a node has begun.
func (o *Outcome) Changed(node string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.changed[node]
}

// Sound returns the nodes on which nothing has failed.
func (o *Outcome) Sound(nodes []Node) []Node {
	o.mu.Lock()
	defer o.mu.Unlock()
	return lists.Filter(nodes, func(n Node) bool { return !o.failed[n.Name] })
}
