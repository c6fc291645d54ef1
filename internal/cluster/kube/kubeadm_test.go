package kube_test

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

func TestOnlyAnotherNameOrEndpointMakesAnotherCluster(t *testing.T) {
	declared := &bootstrap.Cluster{Name: "prod", ControlPlane: bootstrap.ControlPlane{Endpoint: "[2001:db8::1]:6443"}}
	for stored, want := range map[kube.KubeadmSettings]string{
		{}:                                 "",
		{Name: "kubernetes"}:               "",
		{Name: "test"}:                     "name",
		{Endpoint: "2001:db8::1"}:          "",
		{Endpoint: "[2001:DB8:0::1]:6443"}: "",
		{Endpoint: "[2001:db8::1]:443"}:    "controlPlane.endpoint",
	} {
		if _, field := stored.Mismatch(declared); field != want {
			t.Errorf("%+v differs in %q, want %q", stored, field, want)
		}
	}
}
