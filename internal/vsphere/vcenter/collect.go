package vcenter

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

const (
	pageSize = 1000
	// parallelCalls limits the concurrent calls of one step to one vCenter.
	parallelCalls = 4
)

type ref = types.ManagedObjectReference

// normalizeRef drops the server id that linked vCenters add to a reference, so that references compare equal.
func normalizeRef(r ref) ref { return ref{Type: r.Type, Value: r.Value} }

// errStale marks a read that must start over, because its view or its page token is gone.
var errStale = errors.New("the inventory kept changing during the read")

// readBelow reads every object of the properties' types below some containers, each once.
func readBelow[T any](
	ctx context.Context, s *Session, containers []ref, properties []types.PropertySpec, convert func(object) T,
) ([]T, error) {
	var kinds []string
	for _, property := range properties {
		kinds = append(kinds, property.Type)
	}
	return read(ctx, s, convert, func() (types.PropertyFilterSpec, error) {
		filter := types.PropertyFilterSpec{PropSet: properties}
		for _, container := range containers {
			view, err := methods.CreateContainerView(ctx, s.vim, &types.CreateContainerView{
				This: *s.vim.ServiceContent.ViewManager, Container: container, Type: kinds, Recursive: true,
			})
			if err != nil {
				return filter, err
			}
			filter.ObjectSet = append(filter.ObjectSet, types.ObjectSpec{
				Obj: view.Returnval, Skip: new(true),
				SelectSet: []types.BaseSelectionSpec{&types.TraversalSpec{Type: "ContainerView", Path: "view"}},
			})
		}
		return filter, nil
	})
}

// readEach reads objects of one type. Those that no longer exist are left out.
func readEach[T any](ctx context.Context, s *Session, refs []ref, properties types.PropertySpec, convert func(object) T) ([]T, error) {
	filter := types.PropertyFilterSpec{PropSet: []types.PropertySpec{properties}, ReportMissingObjectsInResults: new(true)}
	for _, r := range refs {
		filter.ObjectSet = append(filter.ObjectSet, types.ObjectSpec{Obj: r})
	}
	return read(ctx, s, convert, func() (types.PropertyFilterSpec, error) { return filter, nil })
}

// readMore reads more properties of the wanted ones among some VMs.
func (s *Session) readMore(
	ctx context.Context, vms []*machine, wanted func(*machine) bool, paths []string, fill func(*machine, object),
) error {
	byRef := map[ref]*machine{}
	for _, m := range vms {
		if wanted(m) {
			byRef[m.ref] = m
		}
	}
	properties := types.PropertySpec{Type: "VirtualMachine", PathSet: paths}
	_, err := readEach(ctx, s, slices.Collect(maps.Keys(byRef)), properties, func(o object) struct{} {
		if m := byRef[o.ref()]; m != nil {
			fill(m, o)
		}
		return struct{}{}
	})
	return err
}

func read[T any](
	ctx context.Context, s *Session, convert func(object) T, prepare func() (types.PropertyFilterSpec, error),
) (all []T, err error) {
	err = s.vimLogin.do(ctx, func() error {
		return retryIfStale(func() error {
			filter, err := prepare()
			defer s.markViewsUsed(filter)
			if err != nil || len(filter.ObjectSet) == 0 {
				return err
			}
			all = nil
			return s.readPages(ctx, filter, func(o object) { all = append(all, convert(o)) })
		})
	})
	return all, err
}

// retryIfStale runs work again when an object, a view or a page vanished under it.
func retryIfStale(work func() error) (err error) {
	for range 3 {
		if err = work(); !errors.Is(err, errStale) && !fault.Is(err, &types.ManagedObjectNotFound{}) {
			break
		}
	}
	return err
}

func (s *Session) readPages(ctx context.Context, filter types.PropertyFilterSpec, visit func(object)) error {
	collector := s.vim.ServiceContent.PropertyCollector
	first, err := methods.RetrievePropertiesEx(ctx, s.vim, &types.RetrievePropertiesEx{
		This: collector, SpecSet: []types.PropertyFilterSpec{filter}, Options: types.RetrieveOptions{MaxObjects: pageSize},
	})
	if err != nil || first.Returnval == nil {
		return err
	}
	seen := map[ref]bool{}
	for page := *first.Returnval; ; {
		for _, content := range page.Objects {
			o := object(content)
			if expired := o.fault(&types.NotAuthenticated{}); expired != nil {
				return soap.WrapVimFault(expired)
			}
			if !seen[o.ref()] && o.fault(&types.ManagedObjectNotFound{}) == nil {
				seen[o.ref()] = true
				visit(o)
			}
		}
		if page.Token == "" {
			return nil
		}
		next, err := methods.ContinueRetrievePropertiesEx(ctx, s.vim, &types.ContinueRetrievePropertiesEx{This: collector, Token: page.Token})
		switch {
		case soap.IsSoapFault(err) && !s.vimLogin.expired(err):
			// A token is valid once, so a page whose connection broke cannot be requested again.
			return fmt.Errorf("%w: %w", errStale, err)
		case err != nil:
			return err
		}
		page = next.Returnval
	}
}

// markViewsUsed queues the views of a finished read for destroyViews.
func (s *Session) markViewsUsed(filter types.PropertyFilterSpec) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, spec := range filter.ObjectSet {
		if spec.Obj.Type == "ContainerView" {
			s.usedViews = append(s.usedViews, spec.Obj)
		}
	}
}

// destroyViews keeps a session that lives long from piling up views in vCenter's memory.
func (s *Session) destroyViews(ctx context.Context) {
	s.mu.Lock()
	views := s.usedViews
	s.usedViews = nil
	s.mu.Unlock()
	for _, view := range views {
		_, _ = methods.DestroyView(ctx, s.vim, &types.DestroyView{This: view}) // it fails if the view went with its session
	}
}

// object is one object of a reply. Any of its properties may be unset.
type object types.ObjectContent

func (o object) ref() ref { return normalizeRef(o.Obj) }

// property returns a property's value, or the zero value where it is unset.
func property[T any](o object, name string) T {
	for _, p := range o.PropSet {
		if value, ok := p.Val.(T); ok && p.Name == name {
			return value
		}
	}
	return *new(T)
}

func (o object) text(name string) string { return property[string](o, name) }
func (o object) link(name string) ref    { return normalizeRef(property[ref](o, name)) }

func (o object) links(name string) []ref {
	return lists.Map(property[types.ArrayOfManagedObjectReference](o, name).ManagedObjectReference, normalizeRef)
}

// fault returns the fault of that kind, if vCenter returned one in place of a property.
func (o object) fault(kind types.BaseMethodFault) types.BaseMethodFault {
	for _, missing := range o.MissingSet {
		if fault.Is(missing.Fault.Fault, kind) {
			return missing.Fault.Fault
		}
	}
	return nil
}
