package vcenter_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcenter"
)

func TestAnAccessGoesThroughItsOwnProxy(t *testing.T) {
	var asked atomic.Value
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Store(r.Method + " " + r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	_, err := vcenter.Access{Server: bootstrap.VCenter{Server: "vc.invalid", Port: 443}, Proxy: proxy.URL}.Connect(t.Context())
	if err == nil || asked.Load() != "CONNECT vc.invalid:443" {
		t.Errorf("got %v, and the proxy was asked for %v", err, asked.Load())
	}
}
