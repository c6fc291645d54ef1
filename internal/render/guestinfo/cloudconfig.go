package guestinfo

import (
	"cmp"
	"fmt"
)

// cloudConfig is the user data. It also sets what is a default upstream, since a template may have changed that.
type cloudConfig struct {
	PreserveHostname bool   `json:"preserve_hostname"`
	ManageEtcHosts   string `json:"manage_etc_hosts"`

	// Users is never left out, so that the image's default user is not made.
	Users       []user   `json:"users"`
	DisableRoot bool     `json:"disable_root"`
	RootKeys    []string `json:"ssh_authorized_keys,omitempty"`

	DeleteHostKeys bool     `json:"ssh_deletekeys"`
	HostKeyTypes   []string `json:"ssh_genkeytypes"`

	BootCommands []string `json:"bootcmd"`
	Files        []file   `json:"write_files"`
}

type user struct {
	Name         string `json:"name"`
	Shell        string `json:"shell"`
	Sudo         string `json:"sudo"`
	LockPassword bool   `json:"lock_passwd"`
	// NoUserGroup keeps useradd from failing where a group has the user's name, as admin and operator do.
	NoUserGroup bool     `json:"no_user_group"`
	Keys        []string `json:"ssh_authorized_keys"`
}

type file struct {
	Path        string `json:"path"`
	Permissions string `json:"permissions"`
	Content     string `json:"content"`
}

// firstBootDone says that the user and the host key are on the disk. The folder is this instance-id's.
const firstBootDone = "/var/lib/cloud/instance/kubeadm-vsphere-ready"

// repeatFirstBoot runs before all else at every boot. cloud-init notes a step as done before it takes it,
// so after a power cut it would never finish the user or the host key.
const repeatFirstBoot = `[ -e ` + firstBootDone + ` ] || for step in write_files set_hostname users_groups ssh; do
  rm -f "/var/lib/cloud/instance/sem/config_$step"
done`

// publishHostKey runs in cloud-init's last stage, so the user exists. It runs at every boot, since vCenter may
// forget at a power-off what a guest has written. If sshd stays silent it publishes anyway: the login then names the cause.
const publishHostKey = `#!/bin/sh
# Written by kubeadm-vsphere. Publishes this VM's public SSH host key through vCenter.
set -eu
key=$(cut -d ' ' -f 1,2 /etc/ssh/ssh_host_ed25519_key.pub)
[ -n "$key" ]

# Once the key is published, no power cut may lose it or have it made again.
if [ ! -e ` + firstBootDone + ` ]; then
  sync
  touch ` + firstBootDone + `
  sync
fi

for _ in $(seq 60); do
  if [ ! -e /run/nologin ] && ssh-keyscan -T 2 -t ed25519 -p %d localhost 2>/dev/null | grep -qF "$key"; then
    break
  fi
  sleep 1
done

request="info-set ` + HostKey + ` $key"
vmware-rpctool "$request" || vmtoolsd --cmd "$request"
`

// newCloudConfig takes a valid login.
func newCloudConfig(login Login) cloudConfig {
	config := cloudConfig{
		ManageEtcHosts: "localhost", // sudo and kubeadm look up the host's name
		Users:          []user{},
		DisableRoot:    login.User != "root",
		DeleteHostKeys: true,
		HostKeyTypes:   []string{"ed25519"},
		BootCommands:   []string{repeatFirstBoot},
		Files: []file{{
			Path:        "/var/lib/cloud/scripts/per-boot/kubeadm-vsphere-host-key",
			Permissions: "0755",
			Content:     fmt.Sprintf(publishHostKey, cmp.Or(login.Port, 22)),
		}},
	}
	key, _ := ParsePublicKey(login.PublicKey)
	if login.User == "root" {
		config.RootKeys = []string{key} // under users, root's password would be locked or unlocked too
		return config
	}
	config.Users = []user{{
		Name: login.User, Shell: "/bin/bash", Sudo: "ALL=(ALL) NOPASSWD:ALL", LockPassword: true, NoUserGroup: true, Keys: []string{key},
	}}
	return config
}
