package vcsim

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"

	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vapi/tags"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/soap"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

// Tag attaches a tag to the object at a path, and creates the tag and its category if need be.
func (s *Server) Tag(path, category, name string) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	object := s.inventory.objects[path]
	if object == nil {
		return fmt.Errorf("no object %s to tag", path)
	}

	ctx := context.Background()
	client := rest.NewClient(&vim25.Client{Client: soap.NewClient(&url.URL{Scheme: "https", Host: "localhost"}, false)})
	client.Transport = inProcess{s.backend}
	if err := client.Login(ctx, url.UserPassword(s.admin.User, s.admin.Password)); err != nil {
		return err
	}
	defer func() { _ = client.Logout(ctx) }()

	manager := tags.NewManager(client)
	group, tag := bootstrap.Tag{Category: category}, bootstrap.Tag{Category: category, Name: name}
	if s.tagIDs[group] == "" {
		if s.tagIDs[group], err = manager.CreateCategory(ctx, &tags.Category{Name: category, Cardinality: "SINGLE"}); err != nil {
			return err
		}
	}
	if s.tagIDs[tag] == "" {
		if s.tagIDs[tag], err = manager.CreateTag(ctx, &tags.Tag{Name: name, CategoryID: s.tagIDs[group]}); err != nil {
			return err
		}
	}
	return manager.AttachTag(ctx, s.tagIDs[tag], object.Reference())
}

// inProcess reaches the simulator without call counting or injected faults.
type inProcess struct{ http.Handler }

func (p inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	p.ServeHTTP(reply, r)
	response := reply.Result()
	response.Request = r
	return response, nil
}
