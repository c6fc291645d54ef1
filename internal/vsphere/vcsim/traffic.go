package vcsim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/vmware/govmomi/pbm"
	"github.com/vmware/govmomi/vim25/soap"
)

// Usage is what clients have done.
type Usage struct {
	// Calls and Logins count attempts, SOAP and REST together, since the start or ResetUsage.
	Calls, Logins int
	// Methods counts the calls by SOAP method. REST calls count as RESTLogin, RESTLogout, RESTDeploy and REST.
	Methods map[string]int
	// OpenSessions counts the logins that have not ended.
	OpenSessions int
}

// Faults says what goes wrong from now on.
type Faults struct {
	// Latency is added to every call.
	Latency time.Duration
	// Before runs ahead of every call, and may change the vCenter.
	Before func(method string)

	// Method is the call, named as in Usage, that the rest applies to; RetrievePropertiesEx by default.
	Method string
	// Unavailable is how many get HTTP 503.
	Unavailable int
	// Dropped is how many are then carried out, and lose their connection half way through the answer.
	Dropped int
	// Hang makes them wait until the client gives up.
	Hang bool
	// Reply answers them in vCenter's place, as a proxy would.
	Reply *Reply
}

// Reply is an HTTP reply.
type Reply struct {
	Status int
	Body   string
}

const restSessionHeader = "Vmware-Api-Session-Id"

// traffic counts calls and sessions, and injects faults.
type traffic struct {
	mu       sync.Mutex
	faults   Faults
	methods  map[string]int
	sessions map[string]bool
	// restUsers holds the user of each REST session.
	restUsers map[string]string
	writes    []Write
}

// Inject replaces the faults. The zero value ends them.
func (s *Server) Inject(faults Faults) {
	s.traffic.mu.Lock()
	defer s.traffic.mu.Unlock()
	s.traffic.faults = faults
}

// ExpireSessions ends every session, as an idle time-out or a restart of vCenter does.
func (s *Server) ExpireSessions() {
	s.traffic.mu.Lock()
	defer s.traffic.mu.Unlock()
	clear(s.traffic.sessions)
}

// Usage returns the counts.
func (s *Server) Usage() Usage {
	t := &s.traffic
	t.mu.Lock()
	defer t.mu.Unlock()
	usage := Usage{Logins: t.methods["Login"] + t.methods["RESTLogin"], Methods: maps.Clone(t.methods), OpenSessions: len(t.sessions)}
	for _, count := range t.methods {
		usage.Calls += count
	}
	return usage
}

// ResetUsage starts the counts of calls and logins again.
func (s *Server) ResetUsage() {
	s.traffic.mu.Lock()
	defer s.traffic.mu.Unlock()
	clear(s.traffic.methods)
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	method := s.methodOf(r, body)
	fault := s.traffic.countCall(method)
	if fault.Before != nil {
		fault.Before(method)
	}
	time.Sleep(fault.Latency)
	switch {
	case fault.Hang:
		<-r.Context().Done()
		return
	case fault.Reply != nil:
		w.WriteHeader(fault.Reply.Status)
		_, _ = io.WriteString(w, fault.Reply.Body)
		return
	case fault.Unavailable > 0:
		http.Error(w, "no healthy upstream", http.StatusServiceUnavailable)
		return
	}

	reply := s.answer(method, r)
	maps.Copy(w.Header(), reply.Header())
	w.Header().Set("Content-Length", strconv.Itoa(reply.Body.Len()))
	w.WriteHeader(reply.Code)
	if fault.Dropped > 0 {
		_, _ = w.Write(reply.Body.Next(reply.Body.Len() / 2))
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
	_, _ = reply.Body.WriteTo(w)
}

func (s *Server) answer(method string, r *http.Request) *httptest.ResponseRecorder {
	session := sessionOf(method, r)
	if !s.traffic.isOpen(session) {
		r.Header.Del("Cookie")
		r.Header.Del(restSessionHeader)
	}
	waits := strings.HasPrefix(method, "WaitForUpdates") // with the lock it would hold up the change that it waits for
	locksItself := method == restDeploy || operationIDs[method] != "" || slices.Contains(s.services, r.URL.Path)
	if method == "REST" {
		s.recordREST(r)
	}
	if !waits && !locksItself {
		s.mu.RLock()
		defer s.mu.RUnlock()
	}
	reply := httptest.NewRecorder()
	s.backend.ServeHTTP(reply, r)
	if reply.Code == http.StatusOK {
		s.traffic.track(method, session, r, reply)
	}
	return reply
}

// countCall counts a call and returns the faults to inject into it.
func (t *traffic) countCall(method string) Faults {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.methods == nil {
		t.methods, t.sessions, t.restUsers = map[string]int{}, map[string]bool{}, map[string]string{}
	}
	t.methods[method]++
	met := t.faults
	switch {
	case method != cmp.Or(met.Method, "RetrievePropertiesEx"):
		return Faults{Latency: met.Latency, Before: met.Before}
	case met.Unavailable > 0:
		t.faults.Unavailable--
	case met.Dropped > 0:
		t.faults.Dropped--
	}
	return met
}

func (t *traffic) isOpen(session string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.sessions[session]
}

// restUser returns the user of a REST request, or nothing if its session is not open.
func (t *traffic) restUser(r *http.Request) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.restUsers[r.Header.Get(restSessionHeader)]
}

// track follows sessions through a call that succeeded.
func (t *traffic) track(method, session string, r *http.Request, reply *httptest.ResponseRecorder) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch method {
	case "Login":
		if cookie, err := http.ParseSetCookie(reply.Header().Get("Set-Cookie")); err == nil {
			t.sessions[cookie.Value] = true
		}
	case "RESTLogin":
		var id struct{ Value string }
		if json.Unmarshal(reply.Body.Bytes(), &id) == nil {
			t.sessions[id.Value] = true
			t.restUsers[id.Value], _, _ = r.BasicAuth()
		}
	case "Logout", "RESTLogout":
		delete(t.sessions, session)
	}
}

var firstInBody = regexp.MustCompile(`<(?:\w+:)?Body\b[^>]*>\s*<(?:\w+:)?(\w+)`)

func (s *Server) methodOf(r *http.Request, body []byte) string {
	if strings.HasPrefix(r.URL.Path, "/sdk") || r.URL.Path == pbm.Path || slices.Contains(s.services, r.URL.Path) {
		if match := firstInBody.FindSubmatch(body); match != nil {
			return string(match[1])
		}
		return r.Method
	}
	if strings.HasSuffix(r.URL.Path, "/session") && r.URL.RawQuery == "" {
		switch r.Method {
		case http.MethodPost:
			return "RESTLogin"
		case http.MethodDelete:
			return "RESTLogout"
		}
	}
	if actionOf(r) == "deploy" {
		return restDeploy
	}
	return "REST"
}

const restDeploy = "RESTDeploy"

func actionOf(r *http.Request) string {
	query := r.URL.Query()
	return cmp.Or(query.Get("~action"), query.Get("action"))
}

func sessionOf(method string, r *http.Request) string {
	if strings.HasPrefix(method, "REST") {
		return r.Header.Get(restSessionHeader)
	}
	if cookie, err := r.Cookie(soap.SessionCookieName); err == nil {
		return cookie.Value
	}
	return ""
}
