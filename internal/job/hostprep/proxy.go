package hostprep

import (
	"context"
	"fmt"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/owned"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/systemd"
)

const proxyDropIn = "/etc/systemd/system/containerd.service.d/50-kubeadm-vsphere-proxy.conf"

// containerdProxy keeps the drop-in in step with httpProxy. A proxy that the owner has given containerd stays.
func (p *Preparation) containerdProxy() ([]Step, error) {
	file, err := owned.Read(p.Host, proxyDropIn)
	if err != nil || !p.planned || file.Foreign() {
		return nil, err
	}
	proxy := p.Installer.Proxy
	if proxy.URL == "" || p.ownerHasProxy() {
		if !file.Exists {
			return nil, nil
		}
		remove := step("remove "+proxyDropIn, func(context.Context) error { return owned.Remove(p.Host, proxyDropIn) })
		return []Step{p.needingRestart(proxyDropIn, remove)}, nil
	}
	assign := func(name, value string) string {
		return fmt.Sprintf("Environment=%q\n", name+"="+strings.ReplaceAll(value, "%", "%%"))
	}
	content := owned.Header + "[Service]\n" +
		assign("HTTP_PROXY", proxy.URL) + assign("HTTPS_PROXY", proxy.URL) + assign("NO_PROXY", proxy.NoProxy)
	if content == string(file.Content) {
		return nil, nil
	}
	return []Step{p.needingRestart(proxyDropIn, p.write(proxyDropIn, content))}, nil
}

func (p *Preparation) ownerHasProxy() bool {
	service, err := systemd.Load(p.Host, containerdService)
	if err != nil {
		return false // it is yet to be installed
	}
	for _, variable := range service.Assignments {
		if name := strings.ToUpper(variable.Name); variable.Source != proxyDropIn && (name == "HTTPS_PROXY" || name == "HTTP_PROXY") {
			return true
		}
	}
	return false
}
