package reset

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks/identity"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/jointoken"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
)

// askLimit is how long the cluster may take over all questions.
const askLimit = time.Minute

// checkLeft refuses unless the machine is known to be in no cluster.
func (r *Reset) checkLeft(ctx context.Context) error {
	switch {
	case r.neverRan():
		return nil
	case r.resumes && !r.canLogIn():
		return nil // the run that was cut off has had the proof, and has deleted the means to repeat it
	case len(r.RemovedFrom) > 0:
		return r.checkSameCluster()
	}
	subject, err := r.subject()
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeoutCause(ctx, askLimit, wait.TimeoutError("it has not answered within "+askLimit.String()))
	defer cancel()
	client, unusable := r.connect()
	switch {
	case r.UnfinishedInit && r.AbandonInit:
		r.Abandons = true
		return r.checkAlone(limited, client, subject)
	case r.UnfinishedInit:
		return unsafe(r.Name, "has an `init` that has not finished, and holds all that there is of that cluster",
			"run the same command again, which finishes it; to give it up and lose its keys and data, pass --abandon-init")
	case unusable != nil:
		return CannotTell(ctx, r.Name, unusable)
	}
	if err := r.checkEndpoint(); err != nil {
		return err
	}
	err = CheckRemoved(limited, client, subject)
	if errors.Is(err, context.DeadlineExceeded) {
		return CannotTell(ctx, r.Name, err)
	}
	return err
}

// neverRan reports whether the machine cannot have been a Node or an etcd member, as after a join that was cut off early.
func (r *Reset) neverRan() bool {
	pods, _ := r.Host.ReadDir(host.KubeletDir + "/pods")
	hasKubeconfig := r.Host.Exists(host.KubeletKubeconfig) || r.Host.Exists(host.AdminKubeconfig)
	return len(pods) == 0 && !r.resumes && !hasKubeconfig && !r.isControlPlane()
}

func (r *Reset) isControlPlane() bool { return slices.ContainsFunc(staticPods, r.Host.Exists) }

func (r *Reset) canLogIn() bool {
	_, err := r.connect()
	return err == nil
}

// connect passes over an admin.conf on a worker, which could be from anywhere.
func (r *Reset) connect() (client *kube.Client, err error) {
	if r.isControlPlane() || r.Host.Exists(host.CAKey) {
		client, err = node.Connect(r.Host)
	} else {
		client, err = node.ConnectAsKubelet(r.Host)
	}
	if errors.Is(err, node.ErrNotJoined) {
		return nil, errors.New("the machine has no kubeconfig left")
	}
	return client, err
}

func (r *Reset) subject() (Subject, error) {
	subject := Subject{Name: r.Name, ControlPlane: r.isControlPlane() || r.journal.EtcdData != ""}
	smbios, err := r.Host.SMBIOS()
	if err == nil { // otherwise the name has to do
		subject.UUID = smbios.Candidates()[0]
	}
	interfaces, err := r.Host.Interfaces()
	for _, nic := range interfaces {
		subject.IPs = append(subject.IPs, lists.Map(nic.Addresses, netip.Prefix.Addr)...)
	}
	return subject, err
}

// checkAlone refuses to abandon an init whose cluster is seen to have other Nodes. One that does not answer is left to the person's word.
func (r *Reset) checkAlone(ctx context.Context, client *kube.Client, subject Subject) error {
	if client == nil {
		return nil
	}
	cluster, unanswered := client.Read(ctx, kube.Nodes)
	if unanswered != nil {
		r.Progress.Printf("the cluster does not answer: %v", unanswered)
		return nil
	}
	others := lists.Filter(cluster.Nodes, func(n corev1.Node) bool {
		return n.Name != subject.Name && !identity.KubeletRunsOn(&n, subject.UUID)
	})
	if len(others) == 0 {
		return nil
	}
	names := lists.Map(others, func(n corev1.Node) string { return n.Name })
	return unsafe(r.Name, "has an `init` that has not finished, but its cluster runs, and has the Nodes "+term.List(names),
		"run `kubeadm-vsphere init` again, which finishes it")
}

// checkSameCluster makes sure that the workstation has looked into this machine's cluster, and not another.
func (r *Reset) checkSameCluster() error {
	authorities, err := r.Host.ReadFile(host.CACertificate)
	if err != nil {
		own, _ := r.Host.ReadKubeconfig(host.KubeletKubeconfig)
		authorities = own.TLS.CAData
	}
	switch {
	case len(authorities) == 0:
		return unsafe(r.Name, "has no CA certificate left, so nothing shows which cluster its files are from",
			"if nothing on it is needed, run `kubeadm reset` there, and then this again")
	case !(jointoken.Info{CACertHashes: r.RemovedFrom}).Pins(authorities):
		return r.otherCluster("trusts another CA than the cluster at " + r.Endpoint)
	}
	return r.checkEndpoint()
}

// checkEndpoint also accepts a server on the machine itself: a control plane's own, or a local proxy.
func (r *Reset) checkEndpoint() error {
	server, err := url.Parse(node.Server(r.Host))
	if err != nil {
		return err
	}
	if r.Endpoint == "" || server.Host == "" || strings.EqualFold(server.Host, r.Endpoint) {
		return nil
	}
	interfaces, err := r.Host.Interfaces()
	if err != nil {
		return err
	}
	address, _ := netip.ParseAddr(server.Hostname())
	if _, local := interfaces.Holder(address); local && len(r.RemovedFrom) > 0 {
		return nil
	}
	return r.otherCluster(fmt.Sprintf("has joined the cluster at %s, not that at %s", server.Host, r.Endpoint))
}

func (r *Reset) otherCluster(message string) error {
	return bootstrap.Findings{checks.WrongCluster.Finding(r.Name, message+", so it belongs to another cluster",
		"remove and reset it with that cluster's cluster.yaml; "+
			"if that cluster is gone for good, run `kubeadm reset` on the VM, and then this again")}.Err()
}
