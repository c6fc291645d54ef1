//go:build realbin && linux

package certs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/certs/certstest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

// useKubeadm runs the real one in namespaces of its own, where it may change its root and has no network.
func useKubeadm(t *testing.T, machine *hosttest.Machine, version string) {
	machine.Programs["kubeadm"] = func(args []string) (string, error) {
		command := exec.CommandContext(t.Context(), testbin.Path(t, version, "kubeadm"), args...)
		command.SysProcAttr = &syscall.SysProcAttr{
			Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
			UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		}
		output, err := command.CombinedOutput()
		return string(output), err
	}
}

func TestKubeadmRenewsCopiesOfWhatHasExpired(t *testing.T) {
	for _, version := range testbin.Versions() {
		t.Run(version, func(t *testing.T) {
			h, machine := newControlPlane(t, certstest.NewCA(t, "kubernetes", 9*year), -day)
			useKubeadm(t, machine, version)
			// As with an external etcd, and on a control plane that has joined.
			must(t, errors.Join(h.Remove(pkiDir+"/etcd/ca.key"), h.Remove(host.SuperAdminKubeconfig)))
			before, now := hosttest.Files(t, h, "/"), time.Now()
			settings, err := SettingsOf("{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, " +
				"certificateValidityPeriod: 2400h, encryptionAlgorithm: ECDSA-P256}")
			must(t, err)
			files, err := Renew(t.Context(), h, settings, read(t, h).ToRenew(now, false))
			must(t, err)
			if !maps.Equal(before, hosttest.Files(t, h, "/")) {
				t.Error("a file of the node is changed, or a copy is left")
			}
			for _, file := range files {
				must(t, file.Write(h))
			}

			lifetime := 100 * day
			if version < "1.31" {
				lifetime = year
			}
			renewed := lists.Filter(read(t, h).Certificates, func(c Certificate) bool { return (c.Expires.Sub(now) - lifetime).Abs() < time.Hour })
			expectNames(t, renewed, "apiserver apiserver-kubelet-client admin.conf controller-manager.conf scheduler.conf front-proxy-client")
			pair, err := tls.LoadX509KeyPair(h.Root+pkiDir+"/apiserver.crt", h.Root+pkiDir+"/apiserver.key")
			must(t, err)
			if names := fmt.Sprint(pair.Leaf.DNSNames, pair.Leaf.IPAddresses); names != "[kubernetes] [127.0.0.1]" {
				t.Errorf("the API server's names are %s", names)
			}
		})
	}
}
