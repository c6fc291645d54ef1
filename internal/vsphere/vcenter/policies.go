package vcenter

import (
	"context"
	"time"

	"github.com/vmware/govmomi/pbm"
	"github.com/vmware/govmomi/pbm/methods"
	"github.com/vmware/govmomi/pbm/types"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/soap"
)

// policyTimeout keeps a policy service that is down from holding up a command that can do without it.
const policyTimeout = 10 * time.Second

// newPolicyClient shares the login and the trust of vim. govmomi's own would connect with a transport that pins nothing.
func newPolicyClient(vim *vim25.Client) soap.RoundTripper {
	client := vim.NewServiceClient(pbm.Path, pbm.Namespace)
	client.Transport, client.CheckRedirect, client.Jar, client.Cookie = vim.Transport, vim.CheckRedirect, vim.Jar, vim.SessionCookie
	return emptyReplyCheck{client}
}

// readPolicies reads the names of the storage policies. A failure leaves them out, and a check that needs them says so.
func (r *discovery) readPolicies(ctx context.Context) error {
	limited, cancel := context.WithTimeout(ctx, policyTimeout)
	defer cancel()
	if names, err := r.policyNames(limited); err == nil {
		r.result.StoragePolicies = sortedSet(names)
	}
	return ctx.Err()
}

// policyNames makes the calls with which the CSI driver looks a name up.
func (s *Session) policyNames(ctx context.Context) ([]string, error) {
	content, err := methods.PbmRetrieveServiceContent(ctx, s.pbm, &types.PbmRetrieveServiceContent{This: pbm.ServiceInstance})
	if err != nil {
		return nil, err
	}
	client := pbm.Client{ServiceContent: content.Returnval, RoundTripper: s.pbm}
	storage := types.PbmProfileResourceType{ResourceType: string(types.PbmProfileResourceTypeEnumSTORAGE)}
	ids, err := client.QueryProfile(ctx, storage, string(types.PbmProfileCategoryEnumREQUIREMENT))
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	profiles, err := client.RetrieveContent(ctx, ids)
	var names []string
	for _, profile := range profiles {
		names = append(names, profile.GetPbmProfile().Name)
	}
	return names, err
}
