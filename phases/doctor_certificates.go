package phases

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/run"
)

// How long [Doctor] and [Status] wait for certificates.
const (
	// certificatesSSHLimit starts anew with each node that answers, so that a cluster of any size is read in full.
	certificatesSSHLimit    = 20 * time.Second
	certificatesServedLimit = 4 * time.Second
)

// certificatesSubject is that of the finding which says whose certificates were not read.
const certificatesSubject = "certificates"

// certificateCheck finds the certificates that [Doctor] and [Status] can see: on the nodes, or else as the API servers show them.
type certificateCheck struct {
	options Options
	// plan is nil without a cluster.yaml or vCenter. objects is nil if the cluster could not be read, and unread then says why.
	plan    *bootstrap.Plan
	objects *kube.Snapshot
	unread  error
}

// run has connections of its own, since a run of [Doctor] need not be closed.
func (c certificateCheck) run(ctx context.Context) ([]Certificate, bootstrap.Findings) {
	var options run.Options
	if c.plan != nil {
		options.Cluster = c.plan.Cluster
	}
	rc := run.New(options, new(bootstrap.Findings))
	defer rc.Close()
	return c.runIn(ctx, rc)
}

// runIn uses the connections of a run.
func (c certificateCheck) runIn(ctx context.Context, rc *run.Context) (seen []Certificate, findings bootstrap.Findings) {
	unseen := map[string]bool{}
	if c.objects != nil {
		for _, object := range c.objects.Nodes {
			unseen[object.Name] = true
		}
	}
	reason := c.whyNoSSH()
	if reason == nil {
		for _, answer := range c.askNodes(ctx, rc) {
			seen, findings = append(seen, answer.certificates...), append(findings, answer.unread...)
			delete(unseen, answer.node)
			if answer.err != nil {
				unseen[answer.node], reason = true, cmp.Or(reason, answer.err)
			}
		}
	}
	if reason == nil && len(unseen) == 0 {
		return seen, slices.Concat(certs.Findings(seen, time.Now()), findings)
	}

	served := c.served(ctx, unseen, len(seen) == 0)
	message := fmt.Sprintf("%v\nnot checked: the certificate files of %s", cmp.Or(reason, errors.New("cluster.yaml does not have every Node")),
		cmp.Or(term.List(slices.Sorted(maps.Keys(unseen))), "the nodes"))
	if len(served) > 0 {
		message += "; only what the API servers serve was read"
	}
	seen = append(seen, served...)
	return seen, slices.Concat(certs.Findings(seen, time.Now()), findings,
		bootstrap.Findings{checks.NotChecked.Finding(certificatesSubject, message, "`kubeadm-vsphere certs` reads them all over SSH")})
}

func (c certificateCheck) whyNoSSH() error {
	_, refused := errors.AsType[*bootstrap.Refusal](c.unread)
	switch {
	case c.objects != nil && c.objects.Client() == nil:
		return errors.New("a dump shows no certificate")
	case c.options.namesKubeconfig():
		return errors.New("a kubeconfig is named, so SSH is not used")
	case c.plan == nil:
		return errors.New("SSH takes cluster.yaml and vCenter")
	case refused:
		return errors.New("there is no access to the cluster")
	}
	return nil
}

func (c certificateCheck) askNodes(ctx context.Context, rc *run.Context) []*certificateAnswer {
	rc.RefuseUnknownHosts() // or a person would have to vouch for the key of each
	limit := statusLimit(ctx, certificatesSSHLimit)
	limited, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	giveUp := time.AfterFunc(limit, func() { cancel(wait.TimeoutError(fmt.Sprintf("no node has answered over SSH for %s", limit))) })
	defer giveUp.Stop()
	members := lists.Filter(c.plan.Nodes, func(n bootstrap.Node) bool { return c.objects == nil || c.objects.Node(n.Name) != nil })
	return askForCertificates(limited, rc, members, certificateQuery{onLogin: func() { giveUp.Reset(limit) }})
}

// served asks the API servers of those nodes. If none answers and nothing else is known, it asks the kubeconfig's.
func (c certificateCheck) served(ctx context.Context, nodes map[string]bool, nothingKnown bool) (served []Certificate) {
	if c.objects == nil && nothingKnown {
		return describeServed("cluster", nil, c.unread)
	} else if c.objects == nil || c.objects.Client() == nil {
		return nil
	}
	client := c.objects.Client()
	ask := func(node, server string) []Certificate {
		limited, cancel := context.WithTimeout(ctx, certificatesServedLimit)
		defer cancel()
		chain, err := client.ServedCertificates(limited, server)
		return describeServed(node, chain, err)
	}
	for i := range c.objects.Pods {
		pod := &c.objects.Pods[i]
		if server := kube.APIServerOf(pod); server != "" && nodes[pod.Spec.NodeName] {
			served = append(served, ask(pod.Spec.NodeName, server)...)
		}
	}
	if len(served) == 0 && nothingKnown {
		return ask("cluster", client.Config.Host)
	}
	return served
}

// describeServed takes an API server's chain or, from the error, the certificate that has expired.
func describeServed(node string, chain []*x509.Certificate, err error) []Certificate {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		chain = []*x509.Certificate{invalid.Cert}
	}
	return lists.Map(chain, func(parsed *x509.Certificate) Certificate {
		if parsed.IsCA {
			return certs.DescribeAuthority(node, certs.ClusterCA, parsed)
		}
		return certs.Describe(node, certs.APIServer, parsed)
	})
}
