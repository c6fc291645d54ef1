package vcsim

import (
	"cmp"
	"encoding/json"
	"net/http"
	"path"
	"strings"

	"github.com/vmware/govmomi/vapi/library"
	vapi "github.com/vmware/govmomi/vapi/simulator"
	"github.com/vmware/govmomi/vapi/vcenter"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
)

// ID is the item's id in vCenter.
func (item LibraryItem) ID() string { return uuidFrom(0x11, item.Library+"/"+item.Name) }

func (item LibraryItem) libraryID() string { return uuidFrom(0x10, item.Library) }

func (item LibraryItem) kind() string {
	if item.OVF {
		return library.ItemTypeOVF
	}
	return library.ItemTypeVMTX
}

func (s *Server) addLibraryItem(item LibraryItem) error {
	vm := &item.VM
	vm.Path, vm.Template = cmp.Or(vm.Path, path.Join("/dc1/vm", item.Library, item.Name)), true
	if vm.NICs == nil {
		vm.NICs = On(defaultNetwork)
	}
	if item.OVF {
		vm.VAppConfig, vm.Hardware = true, cmp.Or(vm.Hardware, 10)
	}
	*vm = vm.withDefaults()
	s.library = append(s.library, item)
	if item.OVF {
		return nil
	}
	return s.AddVM(*vm)
}

// serveLibrary answers in place of the simulator's content library, which keeps files and deploys by calling itself over the network.
func (s *Server) serveLibrary(mux *http.ServeMux) {
	for pattern, handler := range map[string]http.HandlerFunc{
		"/rest/com/vmware/content/library":                    s.findLibraries,
		"GET /rest/com/vmware/content/library/{id}":           s.getLibrary,
		"GET /rest/com/vmware/content/library/item":           s.findItems,
		"POST /rest/com/vmware/content/library/item":          s.findItems,
		"GET /rest/com/vmware/content/library/item/{id}":      s.withItem("", getItem),
		"POST /rest/com/vmware/vcenter/ovf/library-item/{id}": s.withItem(library.ItemTypeOVF, s.filterOrDeployOVF),
		"GET /rest/vcenter/vm-template/library-items/{id}":    s.withItem(library.ItemTypeVMTX, s.getTemplate),
		"POST /rest/vcenter/vm-template/library-items/{id}":   s.withItem(library.ItemTypeVMTX, s.deployTemplate),
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if s.traffic.restUser(r) == "" {
				restError(w, http.StatusUnauthorized, "unauthenticated", "This method requires authentication.")
				return
			}
			handler(w, r)
		})
	}
}

func restError(w http.ResponseWriter, status int, kind, message string) {
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct {
		Type  string        `json:"type"`
		Value vcenter.Error `json:"value"`
	}{"com.vmware.vapi.std.errors." + kind, *errorWith(message)})
}

func idOf(r *http.Request) string { return strings.TrimPrefix(r.PathValue("id"), "id:") }

func (s *Server) withItem(kind string, handler func(http.ResponseWriter, *http.Request, LibraryItem)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, item := range s.library {
			if item.ID() == idOf(r) && (kind == "" || kind == item.kind()) {
				handler(w, r, item)
				return
			}
		}
		restError(w, http.StatusNotFound, "not_found", "There is no such library item.")
	}
}

// matches compares as the library's searches do: without regard to case, and not at all if nothing is wanted.
func matches(wanted, actual string) bool { return wanted == "" || strings.EqualFold(wanted, actual) }

func (s *Server) findLibraries(w http.ResponseWriter, r *http.Request) {
	var request struct{ Spec library.Find }
	if r.Method == http.MethodPost && !vapi.Decode(r, w, &request) {
		return
	}
	ids := []string{}
	for _, item := range s.library {
		if matches(request.Spec.Name, item.Library) {
			ids = lists.Union(ids, item.libraryID())
		}
	}
	vapi.OK(w, ids)
}

func (s *Server) getLibrary(w http.ResponseWriter, r *http.Request) {
	for _, item := range s.library {
		if item.libraryID() == idOf(r) {
			vapi.OK(w, library.Library{ID: item.libraryID(), Name: item.Library, Type: "LOCAL"})
			return
		}
	}
	restError(w, http.StatusNotFound, "not_found", "There is no such library.")
}

func (s *Server) findItems(w http.ResponseWriter, r *http.Request) {
	request := struct{ Spec library.FindItem }{library.FindItem{LibraryID: r.URL.Query().Get("library_id")}}
	if r.Method == http.MethodPost && !vapi.Decode(r, w, &request) {
		return
	}
	ids, wanted := []string{}, request.Spec
	for _, item := range s.library {
		if matches(wanted.LibraryID, item.libraryID()) && matches(wanted.Name, item.Name) && matches(wanted.Type, item.kind()) {
			ids = append(ids, item.ID())
		}
	}
	vapi.OK(w, ids)
}

func getItem(w http.ResponseWriter, _ *http.Request, item LibraryItem) {
	vapi.OK(w, library.Item{ID: item.ID(), LibraryID: item.libraryID(), Name: item.Name, Type: item.kind(), Cached: true})
}

func (s *Server) getTemplate(w http.ResponseWriter, _ *http.Request, item LibraryItem) {
	info := vcenter.TemplateInfo{
		CPU: vcenter.CPU{Count: item.VM.CPUs, CoresPerSocket: 1}, Memory: vcenter.Memory{SizeMB: int(item.VM.MemoryMB)},
		Disks: []vcenter.Disks{{Key: "2000", Value: &vcenter.DiskInfo{Capacity: int(item.VM.DiskMB << 20)}}},
	}
	if m := s.inventory.byPath[item.VM.Path]; m != nil {
		info.VmTemplate = m.Self.Value
	}
	vapi.OK(w, info)
}
