// Package guestinfo writes what cloud-init's VMware datasource reads at a new VM's first start.
//
// Whoever can see the VM in vCenter can read it, and so can every process in the guest. So it holds no secret.
package guestinfo

import (
	"encoding/base64"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/toyaml"
)

// HostKey is where the guest publishes the public half of its SSH host key.
const HostKey = "guestinfo.kubeadm-vsphere.host-key"

// maxValue leaves room for the rest of the one message, of at most 64 KiB, in which a guest gets a value.
const maxValue = 63 << 10

type metadata struct {
	InstanceID string  `json:"instance-id"`
	Hostname   string  `json:"local-hostname"`
	Network    network `json:"network"`
}

// Keys returns the advanced settings for the VM of that name. macs are those of the mark's NICs, in their order.
func Keys(name string, mark bootstrap.Mark, macs []string, login Login) (map[string]string, error) {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return nil, fmt.Errorf("%q cannot be a host's name", name)
	}
	if mark.InstanceUUID == "" {
		return nil, errors.New("the VM's mark has no instance UUID")
	}
	nics, err := newNetwork(mark.NICs, macs)
	if err != nil {
		return nil, err
	}
	if err := login.Validate(); err != nil {
		return nil, err
	}
	meta, err := toyaml.Marshal(metadata{InstanceID: mark.InstanceUUID, Hostname: name, Network: nics})
	if err != nil {
		return nil, err
	}
	config, err := toyaml.Marshal(newCloudConfig(login))
	if err != nil {
		return nil, err
	}

	keys := map[string]string{}
	for key, text := range map[string]string{"guestinfo.metadata": string(meta), "guestinfo.userdata": "#cloud-config\n" + string(config)} {
		keys[key], keys[key+".encoding"] = base64.StdEncoding.EncodeToString([]byte(text)), "base64"
		if len(keys[key]) > maxValue {
			return nil, fmt.Errorf("%s would have %d bytes, and a guest can read %d", key, len(keys[key]), maxValue)
		}
	}
	return keys, nil
}
