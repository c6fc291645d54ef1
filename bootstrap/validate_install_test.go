package bootstrap_test

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func TestWrongInstall(t *testing.T) {
	refuses(t, []wrong{
		{"install: {repository: mirror.example/kubernetes}", "install.repository", "not a plain http or https URL"},
		{"install: {repository: 'file:///srv/kubernetes'}", "install.repository", "not a plain"},
		{"install: {repository: 'https://mirror.example/k8s / trusted'}", "install.repository", "not a plain"},
		{"install: {repository: 'https://mirror.example/k8s?token=1'}", "install.repository", "not a plain"},
		{"install: {repository: 'https://mirror.example/$releasever'}", "install.repository", "not a plain"},
		{"install: {repository: 'https://ops:word@mirror.example'}", "install.repository", "holds a login"},
		{"install: {repository: 'https://mirror.example/core:/stable:/v1.34/deb'}", "install.repository", "too far down"},
		{"install: {command: ' '}", "install.command", "is blank"},
	})
}

func TestARepositoryLosesItsFinalSlash(t *testing.T) {
	cluster, err := bootstrap.Parse("cluster.yaml", []byte(clusterYAML("install: {repository: 'http://[2001:db8::1]:8080/k8s/'}")))
	if err != nil || cluster.Install.Repository != "http://[2001:db8::1]:8080/k8s" {
		t.Errorf("got %+v, %v", cluster, err)
	}
}
