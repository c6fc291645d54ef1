package kube

import (
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Kind is a kind of object that a snapshot can hold.
type Kind string

// The kinds.
const (
	Nodes             Kind = "Node"
	Pods              Kind = "Pod"
	DaemonSets        Kind = "DaemonSet"
	Deployments       Kind = "Deployment"
	StatefulSets      Kind = "StatefulSet"
	Volumes           Kind = "PersistentVolume"
	Claims            Kind = "PersistentVolumeClaim"
	StorageClasses    Kind = "StorageClass"
	VolumeAttachments Kind = "VolumeAttachment"
	CSIDrivers        Kind = "CSIDriver"
	CSINodes          Kind = "CSINode"
	// Leases are the nodes' heartbeats. A dump may also hold others, such as the cluster's lock.
	Leases Kind = "Lease"
	// ConfigMaps are kubeadm's, this tool's, and those that the vSphere addons among the workloads mount.
	ConfigMaps Kind = "ConfigMap"
	// Secrets are only those that the vSphere addons among the workloads use.
	Secrets Kind = "Secret"
)

// Snapshot holds a cluster's objects, each list sorted by namespace and name.
// An empty list means "none" only if Unread returns nil for its kind.
//
// Of every pod, checks read its labels, owners, times, node and whole status. Of a pod
// in kube-system, and of one that runs a vSphere addon, they read all of it.
// The other pods lack their variables, unless they are on the host's network, and [Client.ReadOverview] leaves most of them out.
type Snapshot struct {
	Nodes             []corev1.Node
	Pods              []corev1.Pod
	DaemonSets        []appsv1.DaemonSet
	Deployments       []appsv1.Deployment
	StatefulSets      []appsv1.StatefulSet
	Volumes           []corev1.PersistentVolume
	Claims            []corev1.PersistentVolumeClaim
	StorageClasses    []storagev1.StorageClass
	VolumeAttachments []storagev1.VolumeAttachment
	CSIDrivers        []storagev1.CSIDriver
	CSINodes          []storagev1.CSINode
	Leases            []coordinationv1.Lease
	ConfigMaps        []corev1.ConfigMap
	Secrets           []corev1.Secret

	unread map[Kind]error
	// missed holds why a ConfigMap or Secret that was asked for by name is not here.
	missed map[objectName]error
	// doubts is filled by DropLookalikes, by [Workload.String].
	doubts map[string]doubt
	// client is nil for a dump.
	client *Client
	// overview says that Pods lacks the replicas of applications.
	overview             bool
	replicasOnPodNetwork []PodRef
}

type objectName struct {
	kind            Kind
	namespace, name string
}

func (o objectName) String() string { return fmt.Sprintf("%s %s/%s", o.kind, o.namespace, o.name) }

// ErrNotFound is in the error for an object that is known not to exist. Any other error means "cannot tell".
var ErrNotFound = errors.New("does not exist")

var errNotInDump = errors.New("is not in the dump")

// IsNotInDump reports whether err says no more than that a dump lacks a ConfigMap or Secret.
func IsNotInDump(err error) bool { return errors.Is(err, errNotInDump) }

// Client returns the connection that the snapshot came from, or nil for a dump.
func (s *Snapshot) Client() *Client { return s.client }

// Unread says why the first of these kinds that could not be read could not, and is nil if all were.
func (s *Snapshot) Unread(kinds ...Kind) error {
	for _, kind := range kinds {
		if err := s.unread[kind]; err != nil {
			return err
		}
	}
	return nil
}

// TakeVolumes gives a snapshot that was read without PersistentVolumes those of an earlier one.
func (s *Snapshot) TakeVolumes(earlier *Snapshot) {
	s.Volumes, s.unread[Volumes] = earlier.Volumes, earlier.unread[Volumes]
}

// Node returns the Node of that name, or nil.
func (s *Snapshot) Node(name string) *corev1.Node { return find(s.Nodes, "", name) }

// Lease returns a node's heartbeat, or nil.
func (s *Snapshot) Lease(node string) *coordinationv1.Lease {
	return find(s.Leases, corev1.NamespaceNodeLease, node)
}

// Heartbeat is when a node last renewed its Lease, or zero.
func (s *Snapshot) Heartbeat(node string) time.Time {
	if lease := s.Lease(node); lease != nil && lease.Spec.RenewTime != nil {
		return lease.Spec.RenewTime.Time
	}
	return time.Time{}
}

// Volume returns the PersistentVolume of that name, or nil.
func (s *Snapshot) Volume(name string) *corev1.PersistentVolume { return find(s.Volumes, "", name) }

// Deployment returns the Deployment of that name, or nil.
func (s *Snapshot) Deployment(namespace, name string) *appsv1.Deployment {
	return find(s.Deployments, namespace, name)
}

// DaemonSet returns the DaemonSet of that name, or nil.
func (s *Snapshot) DaemonSet(namespace, name string) *appsv1.DaemonSet {
	return find(s.DaemonSets, namespace, name)
}

// ConfigMap returns a ConfigMap, or why it is not in the snapshot.
func (s *Snapshot) ConfigMap(namespace, name string) (*corev1.ConfigMap, error) {
	return named(s, s.ConfigMaps, objectName{ConfigMaps, namespace, name})
}

// Secret returns a Secret, or why it is not in the snapshot.
func (s *Snapshot) Secret(namespace, name string) (*corev1.Secret, error) {
	return named(s, s.Secrets, objectName{Secrets, namespace, name})
}

// object is the pointer type of an API object.
type object[T any] interface {
	*T
	metav1.Object
}

func find[T any, P object[T]](objects []T, namespace, name string) *T {
	for i := range objects {
		if o := P(&objects[i]); o.GetName() == name && o.GetNamespace() == namespace {
			return &objects[i]
		}
	}
	return nil
}

func named[T any, P object[T]](s *Snapshot, objects []T, name objectName) (*T, error) {
	if found := find[T, P](objects, name.namespace, name.name); found != nil {
		return found, nil
	}
	if err := s.missed[name]; err != nil {
		return nil, err
	}
	if s.client != nil {
		return nil, fmt.Errorf("%s was not read", name)
	}
	// People pick ConfigMaps and Secrets for a dump by hand, so absence from one proves nothing.
	return nil, fmt.Errorf("%s %w", name, errNotInDump)
}
