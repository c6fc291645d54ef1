package kube

import (
	"net/http"
	"time"

	"k8s.io/client-go/rest"
)

// Direct returns a client that goes past any proxy in the environment, as kubeadm and the kubelet do. token may be empty.
func Direct(server string, tls rest.TLSClientConfig, token string) (*Client, error) {
	return ForConfig(&rest.Config{
		Host:            server,
		TLSClientConfig: tls,
		BearerToken:     token,
		Proxy:           http.ProxyURL(nil),
		Timeout:         30 * time.Second,
	})
}
