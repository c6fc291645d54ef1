package vcenter

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

const rolesFix = "give the account the roles that `kubeadm-vsphere check --print-roles` prints"

// explain gives a write's error, if there is one, its cause and a fix.
func (s *sender) explain(err error) error {
	if err == nil {
		return nil
	}
	if lost, ok := errors.AsType[lostReplyError](err); ok {
		return lost
	}
	user := s.session.account.User
	var denied *types.NoPermission
	if _, ok := fault.As(err, &denied); ok {
		return diag.WithFix(fmt.Errorf("%s lacks %s", user, lackedPrivileges(denied)), rolesFix)
	}
	if rest.IsStatusError(err, http.StatusForbidden) {
		return diag.WithFix(fmt.Errorf("%s lacks a privilege for deploying from a content library, which vCenter does not name", user), rolesFix)
	}
	if _, unsent := errors.AsType[*url.Error](err); unsent {
		return wrapError(context.Background(), s.session.server, err)
	}
	if diag.Fix(err) != "" {
		return err
	}
	return diag.WithFix(err, faultFix(err))
}

func lackedPrivileges(denied *types.NoPermission) string {
	var lacked []string
	for _, entity := range denied.MissingPrivileges {
		for _, privilege := range entity.PrivilegeIds {
			lacked = lists.Union(lacked, privilege+" on "+entity.Entity.String())
		}
	}
	switch {
	case len(lacked) > 0:
		return "the privilege " + strings.Join(lacked, ", and ")
	case denied.PrivilegeId == "":
		return "a privilege that vCenter does not name"
	case denied.Object == nil:
		return "the privilege " + denied.PrivilegeId
	}
	return "the privilege " + denied.PrivilegeId + " on " + denied.Object.String() // as before vSphere 8
}

func faultFix(err error) string {
	var short types.BaseInsufficientResourcesFault
	if _, ok := fault.As(err, &short); ok {
		return "free CPU or memory there, or change the sizes or the placement in cluster.yaml"
	}
	switch {
	case fault.Is(err, &types.NoDiskSpace{}), fault.Is(err, &types.InsufficientStorageSpace{}):
		return "free space on the datastore, or name another in placement"
	case fault.Is(err, &types.DuplicateName{}):
		return "rename or move what has that name in the folder; the account may be unable to see it"
	}
	return "see the failed task under Tasks in the vSphere Client, mend its cause, and run the command again"
}

// notOurs is the refusal to change a VM.
func notOurs(vm *bootstrap.VM, reason string) error {
	return checks.Findings{checks.VMNotOurs.Finding(vm.Name,
		vm.Path+" "+reason+", so it is left as it is",
		"make the change in vCenter yourself, or rename or move that VM if it is not meant to be in this cluster")}.Err()
}
