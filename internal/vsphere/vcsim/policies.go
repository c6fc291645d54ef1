package vcsim

import (
	"slices"

	"github.com/vmware/govmomi/pbm"
	"github.com/vmware/govmomi/pbm/methods"
	"github.com/vmware/govmomi/pbm/types"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/soap"
	vim "github.com/vmware/govmomi/vim25/types"
)

// DefaultPolicy is the storage policy that every vCenter has. Only a vSAN datastore satisfies it.
const DefaultPolicy = "vSAN Default Storage Policy"

// PolicyID is the id of the storage policy with that name.
func PolicyID(name string) string { return uuidFrom(0xaa, name) }

// Satisfies says whether there is a storage policy with that id, and the datastore at a path is compatible with it.
func (s *Server) Satisfies(datastore, policyID string) bool {
	name := s.policyName(policyID)
	return name != "" && (name != DefaultPolicy || isVSAN(datastore))
}

func (s *Server) policyName(id string) string {
	if i := slices.IndexFunc(s.policies, func(name string) bool { return PolicyID(name) == id }); i >= 0 {
		return s.policies[i]
	}
	return ""
}

// policies is as much of the storage policy service as a look-up by name and the placement of a volume need.
type policies struct{ server *Server }

func (s *Server) policyService() *simulator.Registry {
	registry := simulator.NewRegistry()
	registry.Namespace, registry.Path = pbm.Namespace, pbm.Path
	// This service finds the session in the SOAP header, which answer does not look at.
	registry.Cookie = func(ctx *simulator.Context) string {
		if session := simulator.SOAPCookie(ctx); s.traffic.isOpen(session) {
			return session
		}
		return ""
	}
	registry.Put(&policies{s})
	return registry
}

func (*policies) Reference() ref { return pbm.ServiceInstance }

func (p *policies) PbmRetrieveServiceContent(*types.PbmRetrieveServiceContent) soap.HasFault {
	content := types.PbmServiceInstanceContent{ProfileManager: p.Reference(), PlacementSolver: p.Reference()}
	return &methods.PbmRetrieveServiceContentBody{Res: &types.PbmRetrieveServiceContentResponse{Returnval: content}}
}

func (p *policies) PbmQueryProfile(*types.PbmQueryProfile) soap.HasFault {
	response := &types.PbmQueryProfileResponse{}
	for _, name := range p.server.policies {
		response.Returnval = append(response.Returnval, types.PbmProfileId{UniqueId: PolicyID(name)})
	}
	return &methods.PbmQueryProfileBody{Res: response}
}

func (p *policies) PbmRetrieveContent(r *types.PbmRetrieveContent) soap.HasFault {
	response := &types.PbmRetrieveContentResponse{}
	for _, id := range r.ProfileIds {
		profile := types.PbmProfile{ProfileId: id, Name: p.server.policyName(id.UniqueId)}
		if profile.Name == "" {
			return &methods.PbmRetrieveContentBody{Fault_: simulator.Fault("", &vim.InvalidArgument{InvalidProperty: "profileIds"})}
		}
		response.Returnval = append(response.Returnval, &types.PbmCapabilityProfile{PbmProfile: profile})
	}
	return &methods.PbmRetrieveContentBody{Res: response}
}

func (p *policies) PbmCheckCompatibility(r *types.PbmCheckCompatibility) soap.HasFault {
	if p.server.policyName(r.Profile.UniqueId) == "" {
		return &methods.PbmCheckCompatibilityBody{Fault_: simulator.Fault("", &vim.InvalidArgument{InvalidProperty: "profile"})}
	}
	response := &types.PbmCheckCompatibilityResponse{}
	for _, hub := range r.HubsToSearch {
		result := types.PbmPlacementCompatibilityResult{Hub: hub}
		datastore, exists := p.server.inventory.paths[ref{Type: hub.HubType, Value: hub.HubId}]
		if !exists || !p.server.Satisfies(datastore, r.Profile.UniqueId) {
			mismatch := &types.PbmCompatibilityCheckFault{Hub: hub}
			result.Error = []vim.LocalizedMethodFault{{Fault: mismatch, LocalizedMessage: "the datastore does not satisfy the policy"}}
		}
		response.Returnval = append(response.Returnval, result)
	}
	return &methods.PbmCheckCompatibilityBody{Res: response}
}
