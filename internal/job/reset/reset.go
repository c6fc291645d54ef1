// Package reset takes kubeadm's state and this tool's off a machine that has left its cluster, so that it can join again.
package reset

import (
	"cmp"
	"context"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// Request is what the workstation tells the machine.
type Request struct {
	// Endpoint is that of cluster.yaml.
	Endpoint string `json:"endpoint"`
	// RemovedFrom holds the CA hashes of the cluster in which the workstation has seen neither the Node nor its etcd member.
	// Without them the machine asks its cluster itself.
	RemovedFrom []string `json:"removedFrom,omitempty"`
	// Vouched says that a person has given the word that abandoning an init takes.
	Vouched bool `json:"vouched,omitempty"`
}

// Reset is the reset of the machine that it runs on.
type Reset struct {
	Host *host.Host
	Request
	// UnfinishedInit says that an init of this tool began here and has not ended, and AbandonInit that it may be given up.
	UnfinishedInit, AbandonInit bool
	// Units names this tool's systemd units, and DropIns the files with which it amends them.
	Units, DropIns []string
	Progress       *term.Progress

	// Inspect fills in the rest.

	Name string
	// Abandons says that only a person can know that no cluster is lost.
	Abandons bool
	Steps    []Step
	Kept     []Kept

	journal journal
	// resumes says that a reset was cut off, and that kubeadm has written nothing since.
	resumes bool
}

// journal keeps what kubeadm's reset deletes and the later steps need. It exists until the last step has ended.
type journal struct {
	Node string `json:"node"`
	// Kubeadm says that kubeadm has something to reset. A machine that it never ran on may lack the program.
	Kubeadm   bool   `json:"kubeadm"`
	CRISocket string `json:"criSocket,omitempty"`
	// EtcdData is the folder of the stacked member.
	EtcdData string `json:"etcdData,omitempty"`
	// VirtualIP is the address that kube-vip may have left on a NIC.
	VirtualIP string `json:"virtualIP,omitempty"`
}

var journalFile = host.State[journal]{Name: "reset.json", Version: 1}

var (
	staticPods = []string{
		controlplane.APIServer.Path(), controlplane.ControllerManager.Path(), controlplane.Scheduler.Path(), controlplane.Etcd.Path(),
	}
	// kubeadmFiles holds at least one file of every run of kubeadm that has written anything.
	kubeadmFiles = slices.Concat(staticPods, []string{
		host.CACertificate, host.CAKey, host.AdminKubeconfig, host.SuperAdminKubeconfig, host.KubeletKubeconfig,
		host.BootstrapKubeletKubeconfig, host.KubeletConfig, host.KubeletFlagsEnv, host.KubeVIPManifest,
	})
)

// Inspect decides whether the machine may be reset, and what that takes. A refusal is its error.
func (r *Reset) Inspect(ctx context.Context) error {
	if err := r.readJournal(); err != nil {
		return err
	}
	r.Name = r.journal.Node
	if err := r.checkLeft(ctx); err != nil {
		return err
	}
	if err := r.checkMounts(); err != nil {
		return err
	}
	return r.plan(ctx)
}

// readJournal completes a journal from the machine's files, as far as they are left.
func (r *Reset) readJournal() error {
	h := r.Host
	stored, found, err := journalFile.Read(h)
	if err != nil {
		return err
	}
	r.resumes = found && !r.kubeadmRanSinceJournal()
	if !r.resumes {
		stored = journal{}
	}
	own, _ := h.ReadKubeconfig(host.KubeletKubeconfig) // what could be read comes with the error
	r.journal = journal{
		Node:      cmp.Or(stored.Node, own.NodeName, h.Hostname()),
		Kubeadm:   stored.Kubeadm || slices.ContainsFunc(kubeadmFiles, h.Exists),
		CRISocket: cmp.Or(stored.CRISocket, criSocket(h)),
		EtcdData:  cmp.Or(stored.EtcdData, etcdData(h)),
		VirtualIP: cmp.Or(stored.VirtualIP, virtualIP(h)),
	}
	return nil
}

func (r *Reset) kubeadmRanSinceJournal() bool {
	written, err := r.Host.Stat(journalFile.Path())
	return err != nil || slices.ContainsFunc(kubeadmFiles, func(name string) bool {
		file, err := r.Host.Stat(name)
		return err == nil && file.ModTime().After(written.ModTime())
	})
}

// criSocket is empty where nothing tells, and kubeadm then looks for one.
func criSocket(h *host.Host) string {
	var config struct {
		Endpoint string `json:"containerRuntimeEndpoint"`
	}
	text, _ := h.ReadText(host.KubeletConfig)
	_ = yaml.Unmarshal(text, &config)
	return cmp.Or(kubelet.KubeadmFlag(h, "container-runtime-endpoint"), config.Endpoint)
}

// staticPod returns an empty pod for a file that is missing or broken.
func staticPod(h *host.Host, name string) (pod corev1.Pod) {
	text, _ := h.ReadText(name)
	_ = yaml.Unmarshal(text, &pod)
	return pod
}

// etcdData goes by the manifest alone. Without one, what is in /var/lib/etcd may be an external etcd's.
func etcdData(h *host.Host) string {
	for _, volume := range staticPod(h, host.EtcdManifest).Spec.Volumes {
		if volume.Name == "etcd-data" && volume.HostPath != nil && path.IsAbs(volume.HostPath.Path) {
			return path.Join(volume.HostPath.Path, "member")
		}
	}
	return ""
}

func virtualIP(h *host.Host) string {
	for _, container := range staticPod(h, host.KubeVIPManifest).Spec.Containers {
		for _, variable := range container.Env {
			if variable.Name == "address" {
				return variable.Value
			}
		}
	}
	return ""
}
