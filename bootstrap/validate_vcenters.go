package bootstrap

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
)

func (v *validator) validateVCenters() {
	v.require("vcenters", len(v.VCenters) > 0, "vcenters: [{server: vc.example.com, folders: [/dc1/vm/k8s]}]")
	for i := range v.VCenters {
		vcenter, field := &v.VCenters[i], fmt.Sprintf("vcenters[%d]", i)
		v.validateServer(field, vcenter)
		v.validateTrust(field, vcenter)
		v.validateFolders(field, vcenter)
		// The addons' Secrets are keyed by host alone.
		if vcenter.Server != "" && slices.ContainsFunc(v.VCenters[:i], func(other VCenter) bool { return other.Server == vcenter.Server }) {
			v.reject(field+".server", "is listed twice", "give each vCenter one entry with all its folders")
		}
	}
}

func (v *validator) validateServer(field string, vcenter *VCenter) {
	if !v.require(field+".server", vcenter.Server != "", "server: vc.example.com") {
		return
	}
	host, port, err := ParseServer(vcenter.Server)
	switch {
	case strings.Contains(vcenter.Server, "@"):
		v.reject(field+".server", "holds a login, and cluster.yaml never does",
			"keep only the host; set VSPHERE_USER and VSPHERE_PASSWORD, or credentialsFile")
	case err != nil:
		v.reject(field+".server", err.Error(), "write it like vc.example.com, vc.example.com:8443 or https://vc.example.com/sdk")
	case vcenter.Port != 0 && !validPort(vcenter.Port):
		v.reject(field+".port", "is outside 1 to 65535", "correct it, or leave it out for 443")
	case port != 0 && vcenter.Port != 0 && port != vcenter.Port:
		v.reject(field+".port", fmt.Sprintf("is %d, but server says %d", vcenter.Port, port), "give the port once")
	default:
		vcenter.Server, vcenter.Port = host, cmp.Or(vcenter.Port, port, 443)
	}
	if _, err := netip.ParseAddr(vcenter.Server); err == nil && vcenter.Address.IsValid() {
		v.reject(field+".address", "has no effect, because server is an address already", "remove it, or give server the vCenter's name")
	}
}

func (v *validator) validateTrust(field string, vcenter *VCenter) {
	if vcenter.Thumbprint != "" {
		thumbprint, err := ParseThumbprint(vcenter.Thumbprint)
		if err != nil {
			v.reject(field+".thumbprint", err.Error(), "leave it out and run `kubeadm-vsphere discover`, which shows the certificate's")
		}
		vcenter.Thumbprint = cmp.Or(thumbprint, vcenter.Thumbprint)
	}
	const fix = "keep one of thumbprint, caFile and insecure"
	switch {
	case vcenter.Insecure && (vcenter.Thumbprint != "" || vcenter.CAFile != ""):
		v.reject(field+".insecure", "would turn off the trust setting beside it", fix)
	case vcenter.Thumbprint != "" && vcenter.CAFile != "":
		v.reject(field+".caFile", "is set beside thumbprint, which the addons would then not use", fix)
	}
}

func (v *validator) validateFolders(field string, vcenter *VCenter) {
	v.require(field+".folders", len(vcenter.Folders) > 0, "folders: [/dc1/vm/k8s/prod]")
	for i, folder := range vcenter.Folders {
		vcenter.Folders[i] = path.Clean("/" + folder)
		switch field := fmt.Sprintf("%s.folders[%d]", field, i); {
		case !strings.Contains(vcenter.Folders[i][1:]+"/", "/vm/"):
			v.reject(field, fmt.Sprintf("%q is not the path of a VM folder", folder),
				"write the whole path, /DATACENTER/vm/FOLDER; `govc find / -type f` lists them")
		case slices.Contains(vcenter.Folders[:i], vcenter.Folders[i]):
			v.reject(field, "is listed twice", "keep one of the two")
		}
	}
	for i, datacenter := range vcenter.Datacenters {
		if strings.Trim(datacenter, "/ ") == "" {
			v.reject(fmt.Sprintf("%s.datacenters[%d]", field, i), "is empty", "name a datacenter, or remove the item")
		}
	}
}
