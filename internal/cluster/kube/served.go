package kube

import (
	"context"
	"crypto/x509"
	"errors"
	"net/http"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

// ServedCertificates returns the verified chain that an API server shows, its own certificate first. It sends no login.
// server is written as in a kubeconfig. If the certificate is not valid, the error holds it.
func (c *Client) ServedCertificates(ctx context.Context, server string) ([]*x509.Certificate, error) {
	config := rest.AnonymousClientConfig(c.Config)
	config.Host = server
	base, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, base.JoinPath("livez/ping").String(), nil)
	if err != nil {
		return nil, err
	}
	request.Close = true
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch {
	case response.TLS == nil:
		return nil, errors.New(server + " serves no certificate")
	case len(response.TLS.VerifiedChains) == 0:
		return response.TLS.PeerCertificates[:1], nil // the kubeconfig asks for no verification
	}
	return response.TLS.VerifiedChains[0], nil
}

// APIServerOf returns the URL of the API server that a mirror pod stands for, or nothing.
func APIServerOf(pod *corev1.Pod) string {
	address, err := netip.ParseAddrPort(pod.Annotations["kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"])
	if err != nil || pod.Namespace != metav1.NamespaceSystem || pod.Annotations[corev1.MirrorPodAnnotationKey] == "" {
		return ""
	}
	return "https://" + address.String()
}
