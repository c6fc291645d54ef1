package vcenter_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

func TestAReplyThatIsNotTheAPIsIsNamedWithItsStatus(t *testing.T) {
	const page = "<!DOCTYPE html><html><body>Sign in<br></body></html>"
	sim := vcsim.Run(t, small())
	for reply, want := range map[vcsim.Reply]string{
		{Status: 200, Body: page}:                           "answered 200 OK with an HTML page",
		{Status: 200, Body: `<?xml version="1.0"?>` + page}: "answered 200 OK with an HTML page",
		{Status: 200}:                  "answered 200 OK with an empty reply",
		{Status: 200, Body: "Sign in"}: "answered 200 OK with something other than",
		{Status: 204}:                  "answered 204 No Content with an empty reply",
		{Status: 302}:                  "answered 302 Found with a redirect",
		{Status: 400, Body: page}:      "answered 400 Bad Request with an HTML page",
		{Status: 403, Body: page}:      "answered 403 Forbidden with an HTML page",
		{Status: 500, Body: page}:      "answered 500 Internal Server Error with an HTML page",
		{Status: 500}:                  "answered 500 Internal Server Error with an empty reply",
	} {
		for _, method := range []string{"RetrieveServiceContent", "Login", "RetrievePropertiesEx", "RESTLogin", "REST"} {
			t.Run(method+" "+want, func(t *testing.T) {
				sim.Inject(vcsim.Faults{Method: method, Reply: &reply})
				session, err := vcenter.Connect(t.Context(), sim.VCenter(prod), nil, sim.Account())
				if err == nil {
					defer session.Close()
					_, err = vcenter.Sessions{session}.Discover(t.Context(), withZones(), vcenter.Query{})
				}
				says(t, err, sim.Address(), want, "service-control --status")
				equal(t, "quotes the page", strings.Contains(fmt.Sprint(err), "Sign in"), false)
			})
		}
	}
}

func TestAConnectionThatKeepsClosingIsNamed(t *testing.T) {
	t.Parallel() // it sits out every pause between the attempts
	sim := vcsim.Run(t, small())
	sim.Inject(vcsim.Faults{Method: "RetrieveServiceContent", Dropped: 100})
	_, err := vcenter.Connect(t.Context(), sim.VCenter(prod), nil, sim.Account())
	says(t, err, "closed the connection before a whole reply, 9 times in a row", "service-control --status")
}

func TestPoliciesThatCannotBeReadAreLeftOut(t *testing.T) {
	for _, method := range []string{"PbmRetrieveServiceContent", "PbmQueryProfile", "PbmRetrieveContent"} {
		t.Run(method, func(t *testing.T) {
			sim := vcsim.Run(t, small())
			sim.Inject(vcsim.Faults{Method: method, Reply: &vcsim.Reply{Status: 404}})
			inventory := discover(t, sim, withCSI(), vcenter.Query{}, prod)
			equal(t, "policies and datastores", []int{len(inventory.StoragePolicies), len(inventory.Datastores)}, []int{0, 1})
		})
	}
}
