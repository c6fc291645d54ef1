package bootstrap

import (
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wellknown"
)

func (v *validator) validateInstall() {
	install := &v.Install
	if install.Repository != "" {
		repository, err := wellknown.ParseRepository(install.Repository)
		if err != nil {
			v.reject("install.repository", err.Error(), wellknown.RepositoryFix)
		}
		install.Repository = repository
	}
	if install.Command != "" && strings.TrimSpace(install.Command) == "" {
		v.reject("install.command", "is blank", "give a shell command that installs $PACKAGE at $VERSION, or remove the key")
	}
}
