package backups

import (
	"encoding/json"
	"slices"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/archive"
)

// Subject is what an archive says of its cluster, and a control plane cannot know by itself.
type Subject struct {
	Cluster *bootstrap.Cluster
	// ProviderIDs names the control planes' VMs, so that a restore can prove them stopped.
	ProviderIDs map[string]string
	clusterYAML []byte
}

// NewSubject takes the VMs from a plan, which may have no nodes.
func NewSubject(plan *bootstrap.Plan) (Subject, error) {
	text, err := plan.Cluster.Marshal()
	subject := Subject{Cluster: plan.Cluster, ProviderIDs: map[string]string{}, clusterYAML: text}
	for _, node := range slices.Concat(plan.Nodes, plan.LeftOut) {
		if node.IsControlPlane() && node.Name != "" {
			subject.ProviderIDs[node.Name] = bootstrap.ProviderID(node.VM.UUID)
		}
	}
	return subject, err
}

type storedSubject struct {
	ClusterYAML string            `json:"clusterYAML"`
	ProviderIDs map[string]string `json:"providerIDs"`
}

// MarshalJSON implements [json.Marshaler].
func (s Subject) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedSubject{ClusterYAML: string(s.clusterYAML), ProviderIDs: s.ProviderIDs})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Subject) UnmarshalJSON(text []byte) error {
	var stored storedSubject
	if err := json.Unmarshal(text, &stored); err != nil {
		return err
	}
	cluster, err := bootstrap.Parse("cluster.yaml", []byte(stored.ClusterYAML))
	*s = Subject{Cluster: cluster, ProviderIDs: stored.ProviderIDs, clusterYAML: []byte(stored.ClusterYAML)}
	return err
}

func (s Subject) label(a *archive.Archive) {
	a.Cluster, a.Endpoint, a.ClusterYAML = s.Cluster.Name, s.Cluster.ControlPlane.Endpoint, s.clusterYAML
	for i, member := range a.Members {
		a.Members[i].ProviderID = s.ProviderIDs[member.Name]
	}
}
