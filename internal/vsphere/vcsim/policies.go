package vcsim

import (
	"github.com/vmware/govmomi/pbm"
	"github.com/vmware/govmomi/pbm/methods"
	"github.com/vmware/govmomi/pbm/types"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/soap"
)

// DefaultPolicy is the storage policy that every vCenter has.
const DefaultPolicy = "vSAN Default Storage Policy"

// policies is as much of the storage policy service as a look-up by name needs. A policy's id is its name.
type policies struct{ names []string }

func policyService(names []string) *simulator.Registry {
	registry := simulator.NewRegistry()
	registry.Namespace, registry.Path, registry.Cookie = pbm.Namespace, pbm.Path, simulator.SOAPCookie
	registry.Put(&policies{append([]string{DefaultPolicy}, names...)})
	return registry
}

func (*policies) Reference() ref { return pbm.ServiceInstance }

func (p *policies) PbmRetrieveServiceContent(*types.PbmRetrieveServiceContent) soap.HasFault {
	content := types.PbmServiceInstanceContent{ProfileManager: p.Reference()}
	return &methods.PbmRetrieveServiceContentBody{Res: &types.PbmRetrieveServiceContentResponse{Returnval: content}}
}

func (p *policies) PbmQueryProfile(*types.PbmQueryProfile) soap.HasFault {
	response := &types.PbmQueryProfileResponse{}
	for _, name := range p.names {
		response.Returnval = append(response.Returnval, types.PbmProfileId{UniqueId: name})
	}
	return &methods.PbmQueryProfileBody{Res: response}
}

func (p *policies) PbmRetrieveContent(r *types.PbmRetrieveContent) soap.HasFault {
	response := &types.PbmRetrieveContentResponse{}
	for _, id := range r.ProfileIds {
		profile := types.PbmProfile{ProfileId: id, Name: id.UniqueId}
		response.Returnval = append(response.Returnval, &types.PbmCapabilityProfile{PbmProfile: profile})
	}
	return &methods.PbmRetrieveContentBody{Res: response}
}
