package vcsim

import (
	"net/http"
	"regexp"
	"slices"

	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
)

// Write is a request of a logged-in client that changes something, whether or not it was refused.
type Write struct {
	// Method is named as in Usage.
	Method, User string
	// Request is such as *types.CloneVM_Task. For RESTDeploy it is a *vcenter.Deploy or *vcenter.DeployTemplate,
	// and for REST the HTTP method and the URL.
	Request types.AnyType
}

// Writes returns all since the start, in order. Any request that is not known to change nothing counts.
func (s *Server) Writes() []Write {
	s.traffic.mu.Lock()
	defer s.traffic.mu.Unlock()
	return slices.Clone(s.traffic.writes)
}

var (
	soapRead = regexp.MustCompile(`^(Cns)?(` +
		`(Continue|Cancel)?Retrieve|(Cancel)?WaitFor|Fetch|Find|Has|Query|Read|CurrentTime|Login|Logout|SessionIsActive|` +
		`(Create|Destroy)(\w*View$|\w*Filter$|\w*Collector))`)
	restRead = regexp.MustCompile(`^(find|filter|get|list)`)
)

func (t *traffic) record(write Write) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.writes = append(t.writes, write)
}

func (s *Server) recordSOAP(ctx *simulator.Context, method *simulator.Method) {
	if ctx.Session != nil && !soapRead.MatchString(method.Name) {
		s.traffic.record(Write{Method: method.Name, User: ctx.Session.UserName, Request: method.Body})
	}
}

// recordOnly is a registry's handler that leaves the call as it is.
func (s *Server) recordOnly(ctx *simulator.Context, method *simulator.Method) (mo.Reference, types.BaseMethodFault) {
	s.recordSOAP(ctx, method)
	return nil, nil
}

func (s *Server) recordREST(r *http.Request) {
	if user := s.traffic.restUser(r); user != "" && r.Method != http.MethodGet && !restRead.MatchString(actionOf(r)) {
		s.traffic.record(Write{Method: "REST", User: user, Request: r.Method + " " + r.URL.RequestURI()})
	}
}
