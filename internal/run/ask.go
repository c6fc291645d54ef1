package run

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
)

// Question is what a run asks before its first change.
type Question struct {
	// Text names the cluster.
	Text string
	// Warnings holds the run's findings so far.
	Warnings bootstrap.Findings
	// Word, if set, is what a person must type to vouch for what Text says.
	Word string
}

// ErrNobodyVouches stops a run that needs a person's word and has nobody to ask.
var ErrNobodyVouches = errors.New("only a person can vouch for that, and there is nobody to ask")

// Confirm asks before a change. A dry run asks nothing, and with nobody to ask the answer is yes.
func (c *Context) Confirm(question string) error { return c.ConfirmTyped(question, "") }

// ConfirmTyped has a person type a word for what only a person can know. With nobody to ask the answer is no.
func (c *Context) ConfirmTyped(question, word string) error {
	switch {
	case c.Gate.DryRun && !c.AskInDryRun, c.options.Approve == nil && word == "":
		return nil
	case c.options.Approve == nil:
		return ErrNobodyVouches
	}
	return c.options.Approve(Question{Text: c.clusterName() + ": " + question, Warnings: *c.findings, Word: word})
}

func (c *Context) clusterName() string {
	if c.config != nil {
		return fmt.Sprintf("Cluster %s at %s", c.config.Name, c.config.ControlPlane.Endpoint)
	}
	// Only a command on a node changes anything without a cluster.yaml.
	return "Cluster at " + cmp.Or(node.Server(c.host), "an unknown address")
}
