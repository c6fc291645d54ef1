package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/json"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
)

// kindReader fills a snapshot's list of one kind.
type kindReader struct {
	kind     Kind
	resource schema.GroupResource
	// addList takes a page that the API server answered with, and addJSON one object of a dump.
	addList func(page runtime.Object) error
	addJSON func(data []byte) error
	// sort also keeps only the last of the objects with one name, and returns how many are left.
	sort func() int
}

func (s *Snapshot) readers() []kindReader {
	const storage = "storage.k8s.io"
	return []kindReader{
		readerOf(Nodes, "", "nodes", &s.Nodes),
		readerOf(DaemonSets, "apps", "daemonsets", &s.DaemonSets),
		readerOf(Deployments, "apps", "deployments", &s.Deployments),
		readerOf(StatefulSets, "apps", "statefulsets", &s.StatefulSets),
		// After the workloads, since it matters to an overview which of those could be read.
		filteringReaderOf(Pods, "", "pods", &s.Pods, s.keepPod),
		readerOf(Volumes, "", "persistentvolumes", &s.Volumes),
		readerOf(Claims, "", "persistentvolumeclaims", &s.Claims),
		readerOf(StorageClasses, storage, "storageclasses", &s.StorageClasses),
		readerOf(VolumeAttachments, storage, "volumeattachments", &s.VolumeAttachments),
		readerOf(CSIDrivers, storage, "csidrivers", &s.CSIDrivers),
		readerOf(CSINodes, storage, "csinodes", &s.CSINodes),
		readerOf(Leases, "coordination.k8s.io", "leases", &s.Leases),
		readerOf(ConfigMaps, "", "configmaps", &s.ConfigMaps),
		readerOf(Secrets, "", "secrets", &s.Secrets),
	}
}

func readerOf[T any, P object[T]](kind Kind, group, resource string, objects *[]T) kindReader {
	return filteringReaderOf(kind, group, resource, objects, func(P) bool { return true })
}

func filteringReaderOf[T any, P object[T]](kind Kind, group, resource string, objects *[]T, keep func(P) bool) kindReader {
	add := func(object P) {
		if keep(object) {
			*objects = append(*objects, *object)
		}
	}
	return kindReader{
		kind: kind, resource: schema.GroupResource{Group: group, Resource: resource},
		addList: func(page runtime.Object) error {
			return meta.EachListItem(page, func(item runtime.Object) error {
				typed, ok := item.(P)
				if !ok {
					return fmt.Errorf("the answer holds a %T", item)
				}
				add(typed)
				return nil
			})
		},
		addJSON: func(data []byte) error {
			var decoded T
			if err := json.UnmarshalCaseSensitivePreserveInts(data, &decoded); err != nil {
				return err
			}
			add(&decoded)
			return nil
		},
		sort: func() int {
			*objects = sortedByName[T, P](*objects)
			return len(*objects)
		},
	}
}

// sortedByName sorts pointers, since a pod is over a kilobyte to move. Of the objects with one name, the last stays.
func sortedByName[T any, P object[T]](objects []T) []T {
	pointers := make([]P, 0, len(objects))
	for i := len(objects) - 1; i >= 0; i-- {
		pointers = append(pointers, &objects[i])
	}
	order := func(a, b P) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	}
	slices.SortStableFunc(pointers, order)
	pointers = slices.CompactFunc(pointers, func(a, b P) bool { return order(a, b) == 0 })
	sorted := slices.Grow([]T(nil), len(pointers))
	for _, pointer := range pointers {
		sorted = append(sorted, *pointer)
	}
	return sorted
}

// Read takes a snapshot of those kinds with one call for each 500 objects.
// What it may not read is recorded; any other failure is an error.
func (c *Client) Read(ctx context.Context, kinds ...Kind) (*Snapshot, error) {
	return c.ReadNode(ctx, "", kinds...)
}

// ReadVisible is Read for an account that may be the kubelet's of ownNode, and then gets only what it can see of its own.
func (c *Client) ReadVisible(ctx context.Context, ownNode string, kinds ...Kind) (objects *Snapshot, onlyOwn bool, err error) {
	objects, err = c.Read(ctx, kinds...)
	if err != nil || ownNode == "" {
		return objects, false, err
	}
	if objects.Unread(Nodes) == nil && (objects.Unread(Pods) == nil || !slices.Contains(kinds, Pods)) {
		return objects, false, nil
	}
	objects, err = c.ReadNode(ctx, ownNode, kinds...)
	return objects, true, err
}

// ReadNode is Read with only one node's Node, Lease and pods.
func (c *Client) ReadNode(ctx context.Context, node string, kinds ...Kind) (*Snapshot, error) {
	return c.read(ctx, scope{node: node}, kinds)
}

// ReadSystem reads the Nodes, and of kube-system alone the pods, their workloads and kubeadm's ConfigMaps.
func (c *Client) ReadSystem(ctx context.Context) (*Snapshot, error) {
	return c.read(ctx, scope{namespace: metav1.NamespaceSystem}, []Kind{Nodes, Pods, DaemonSets, Deployments, ConfigMaps})
}

// scope narrows a read. Its zero value is all.
type scope struct {
	node, namespace string
	overview        bool
}

func (c *Client) read(ctx context.Context, within scope, kinds []Kind) (*Snapshot, error) {
	s := &Snapshot{unread: map[Kind]error{}, missed: map[objectName]error{}, client: c, overview: within.overview}
	for _, reader := range s.readers() {
		if !slices.Contains(kinds, reader.kind) {
			s.unread[reader.kind] = fmt.Errorf("%s were not read", reader.resource)
			continue
		}
		if reader.kind == ConfigMaps || reader.kind == Secrets {
			continue
		}
		switch err := c.readPages(ctx, reader, within); {
		case apierrors.IsForbidden(err):
			s.unread[reader.kind] = fmt.Errorf("this account may not list %s", reader.resource)
		case err != nil:
			return nil, c.explain("list "+reader.resource.String(), err)
		}
		reader.sort()
	}
	if err := s.fetchNamed(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// fetchNamed gets the ConfigMaps and the Secrets, each only if that kind was asked for.
func (s *Snapshot) fetchNamed(ctx context.Context) error {
	for _, name := range s.objectsToFetch() {
		if s.Unread(name.kind) != nil {
			continue
		}
		if err := s.Fetch(ctx, name.kind, name.namespace, name.name); err != nil {
			return err
		}
	}
	return nil
}

// pageSize is kubectl's. In one piece, a large cluster's pods cost the API server gigabytes.
const pageSize = "500"

func (c *Client) readPages(ctx context.Context, reader kindReader, within scope) error {
	for next := ""; ; {
		request := c.list(reader, within).Param("limit", pageSize)
		if next != "" {
			request = request.Param("continue", next)
		}
		page, err := request.Do(ctx).Get()
		if err != nil {
			return err
		}
		if err := reader.addList(page); err != nil {
			return err
		}
		next, err = meta.NewAccessor().Continue(page)
		if err != nil || next == "" {
			return err
		}
	}
}

func (c *Client) list(reader kindReader, within scope) *rest.Request {
	request := map[string]rest.Interface{
		"":                    c.CoreV1().RESTClient(),
		"apps":                c.AppsV1().RESTClient(),
		"storage.k8s.io":      c.StorageV1().RESTClient(),
		"coordination.k8s.io": c.CoordinationV1().RESTClient(),
	}[reader.resource.Group].Get().Resource(reader.resource.Resource)
	if reader.kind == Leases {
		request = request.Namespace(corev1.NamespaceNodeLease)
	} else if reader.kind != Nodes && within.namespace != "" {
		request = request.Namespace(within.namespace)
	}
	field := map[Kind]string{Nodes: metav1.ObjectNameField, Leases: metav1.ObjectNameField, Pods: "spec.nodeName"}[reader.kind]
	if field != "" && within.node != "" {
		request = request.Param("fieldSelector", fields.OneTermEqualSelector(field, within.node).String())
	}
	return request
}

// objectsToFetch names the ConfigMaps and Secrets that a snapshot holds. They are read
// one by one, so that no other team's Secret is ever fetched.
func (s *Snapshot) objectsToFetch() []objectName {
	names := []objectName{{ConfigMaps, Namespace, NodeIDsName}}
	for _, name := range []string{kubeadmConfigName, wellknown.KubeletConfigMap, "kube-proxy", "coredns", AppliedName} {
		names = append(names, objectName{ConfigMaps, metav1.NamespaceSystem, name})
	}
	for _, addon := range s.Providers() {
		names = append(names, addon.uses()...)
	}
	if driver := s.CSIController(); driver != nil {
		names = append(append(names, driver.uses()...), objectName{ConfigMaps, driver.Namespace, CSIClusterIDName})
	}
	if s.Flannel() != nil {
		names = append(names, objectName{ConfigMaps, wellknown.FlannelNamespace, wellknown.FlannelName})
	}
	return names
}

// Fetch adds one ConfigMap or Secret to a live snapshot, once. That it is absent
// or forbidden is no error here: ConfigMap and Secret say so. A dump stays as it is.
func (s *Snapshot) Fetch(ctx context.Context, kind Kind, namespace, name string) error {
	key := objectName{kind, namespace, name}
	switch {
	case s.client == nil || s.missed[key] != nil || namespace == "" || name == "":
		return nil
	case kind == Secrets:
		return fetch(ctx, s, key, &s.Secrets, s.client.CoreV1().Secrets(namespace).Get)
	}
	return fetch(ctx, s, key, &s.ConfigMaps, s.client.CoreV1().ConfigMaps(namespace).Get)
}

func fetch[T any, P object[T]](
	ctx context.Context, s *Snapshot, key objectName, objects *[]T, get func(context.Context, string, metav1.GetOptions) (P, error),
) error {
	if find[T, P](*objects, key.namespace, key.name) != nil {
		return nil
	}
	found, err := get(ctx, key.name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), len(rest.IsValidPathSegmentName(key.namespace))+len(rest.IsValidPathSegmentName(key.name)) > 0:
		s.missed[key] = fmt.Errorf("%s %w", key, ErrNotFound)
	case apierrors.IsForbidden(err):
		s.missed[key] = fmt.Errorf("this account may not get %s", key)
	case err != nil:
		return s.client.explain("get "+key.String(), err)
	default:
		*objects = append(*objects, *found)
	}
	return nil
}
