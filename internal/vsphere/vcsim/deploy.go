package vcsim

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/vmware/govmomi/vapi/rest"
	vapi "github.com/vmware/govmomi/vapi/simulator"
	"github.com/vmware/govmomi/vapi/vcenter"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// A deployment is answered when it has ended, and goes on if the client leaves.
// It takes neither an instance UUID nor advanced settings of the client's.

func (s *Server) filterOrDeployOVF(w http.ResponseWriter, r *http.Request, item LibraryItem) {
	var request vcenter.Deploy
	if !vapi.Decode(r, w, &request) {
		return
	}
	if actionOf(r) != "deploy" {
		response := vcenter.FilterResponse{Name: item.Name, Annotation: item.VM.Annotation}
		for _, nic := range item.VM.NICs {
			response.Networks = lists.Union(response.Networks, nic.Network)
		}
		vapi.OK(w, response)
		return
	}

	to := target{
		name: request.Name, folder: ref{Type: "Folder", Value: request.FolderID}, pool: optional("ResourcePool", request.ResourcePoolID),
		host: optional("HostSystem", request.HostID), datastore: optional("Datastore", request.DefaultDatastoreID),
	}
	m, refusal := s.deploy(r, &request, false, func(c call) (*edit, fault) {
		e, refusal := c.copyOf(item.VM, to, "VirtualMachine.Config.AddNewDisk")
		if refusal != nil {
			return nil, refusal
		}
		e.vm.Annotation = cmp.Or(request.Annotation, e.vm.Annotation)
		return e, cmp.Or(c.needs(e.vm.ResourcePool, "VApp.Import"), e.mapNetworks(request.NetworkMappings))
	})
	switch refusal.(type) {
	case nil:
		vapi.OK(w, vcenter.Deployment{Succeeded: true, ResourceID: &vcenter.ResourceID{Type: m.Self.Type, Value: m.Self.Value}})
	case *types.NoPermission, *types.ManagedObjectNotFound, *types.InvalidArgument:
		refuseDeployment(w, refusal)
	default:
		failure := vcenter.OVFError{Category: "SERVER", Error: errorWith(messageOf(refusal))}
		vapi.OK(w, vcenter.Deployment{Error: &vcenter.DeploymentError{Errors: []vcenter.OVFError{failure}}})
	}
}

// mapNetworks connects each NIC of an OVF package to the network that is mapped to its own, or else to the host's first.
func (e *edit) mapNetworks(mappings []vcenter.NetworkMapping) fault {
	onHost := e.objects[e.vm.Host].Reference()
	for i := range e.vm.NICs {
		nic := &e.vm.NICs[i]
		mapping := slices.IndexFunc(mappings, func(m vcenter.NetworkMapping) bool { return m.Key == nic.Network })
		found := slices.IndexFunc(e.networks, func(n *network) bool {
			return slices.Contains(n.object.Host, onHost) && (mapping < 0 || mappings[mapping].Value == n.object.Self.Value)
		})
		if found < 0 {
			return &types.InvalidArgument{InvalidProperty: "network_mappings"}
		}
		card := &types.VirtualEthernetCard{VirtualDevice: types.VirtualDevice{Backing: e.networks[found].backing}}
		if refusal := e.plug(nic, card); refusal != nil {
			return refusal
		}
	}
	return nil
}

func (s *Server) deployTemplate(w http.ResponseWriter, r *http.Request, item LibraryItem) {
	var request struct{ Spec vcenter.DeployTemplate }
	if !vapi.Decode(r, w, &request) {
		return
	}
	spec := &request.Spec
	placement := cmp.Or(spec.Placement, &vcenter.Placement{})
	to := target{
		name: spec.Name, folder: ref{Type: "Folder", Value: placement.Folder}, pool: optional("ResourcePool", placement.ResourcePool),
		host:      optional("HostSystem", placement.Host),
		datastore: optional("Datastore", cmp.Or(spec.VMHomeStorage, spec.DiskStorage, &vcenter.DiskStorage{}).Datastore),
	}
	m, refusal := s.deploy(r, spec, spec.PoweredOn, func(c call) (*edit, fault) {
		e, refusal := c.copyOf(item.VM, to, "VirtualMachine.Inventory.CreateFromExisting")
		if refusal != nil {
			return nil, refusal
		}
		e.vm.Annotation = cmp.Or(spec.Description, e.vm.Annotation)
		return e, c.needs(item.VM.Path, "VirtualMachine.Provisioning.DeployTemplate")
	})
	if refusal != nil {
		refuseDeployment(w, refusal)
		return
	}
	vapi.OK(w, m.Self.Value)
}

// deploy records a request, and makes the VM that prepare describes.
func (s *Server) deploy(r *http.Request, request types.AnyType, powerOn bool, prepare func(call) (*edit, fault)) (*machine, fault) {
	user := s.traffic.restUser(r)
	s.traffic.record(Write{Method: restDeploy, User: user, Request: request})
	var m *machine
	refusal := s.as(user, func(c call) fault {
		e, refusal := prepare(c)
		if refusal == nil {
			m, refusal = e.create()
		}
		return refusal
	})
	if refusal != nil {
		return nil, refusal
	}
	return m, s.finishClone(m, powerOn)
}

func optional(kind, id string) *ref {
	if id == "" {
		return nil
	}
	return &ref{Type: kind, Value: id}
}

func errorWith(message string) *vcenter.Error {
	return &vcenter.Error{Messages: []rest.LocalizableMessage{{DefaultMessage: message}}}
}

func refuseDeployment(w http.ResponseWriter, refusal fault) {
	status, kind := http.StatusBadRequest, "invalid_argument"
	switch refusal.(type) {
	case *types.NoPermission:
		status, kind = http.StatusForbidden, "unauthorized"
	case *types.ManagedObjectNotFound:
		status, kind = http.StatusNotFound, "not_found"
	case *types.DuplicateName:
		kind = "already_exists"
	}
	restError(w, status, kind, messageOf(refusal))
}
