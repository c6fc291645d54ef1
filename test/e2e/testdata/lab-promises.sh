#!/bin/bash
# What docs/lab.md promises a script, for NODES=cp-1 KUBERNETES=1.33.4.
set -euo pipefail

# expect WANT COMMAND...
expect() {
	local got
	got=$("${@:2}")
	[[ $got == "$1" ]] || { echo "\`${*:2}\` printed '$got', want '$1'"; exit 1; }
}

# refused STATUS TEXT COMMAND...
refused() {
	local got status=0
	got=$("${@:3}" 2>&1) || status=$?
	[[ $status == "$1" && $got == *"$2"* ]] || { echo "\`${*:3}\` ended with $status and '$got', want $1 and '$2'"; exit 1; }
}

eventually() {
	local deadline=$((SECONDS + 300))
	until ("$@") >/dev/null 2>&1; do
		((SECONDS < deadline)) || { echo "\`$*\` never succeeded"; exit 1; }
		sleep 1
	done
}

on() { ssh -o BatchMode=yes -o StrictHostKeyChecking=yes -o ConnectTimeout=5 "$@"; }

# vm NAME prints what vCenter says of a node's VM.
vm() { kubeadm-vsphere discover -o json 2>/dev/null | jq -r --arg name "$1" '.nodes[] | select(.name == $name) | .providerID' || true; }
powered_off() { { kubeadm-vsphere check -o json || true; } | jq -r '.findings[] | select(.check == "vm-powered-off") | .subject'; }

echo "the working folder"
expect 'kubernetesVersion: v1.33.4' grep ^kubernetesVersion cluster.yaml
expect 'name: lab' grep ^name cluster.yaml
expect '' sed -n '/^pools:/q; /^[a-zA-Z]*: ./!p' cluster.yaml
echo '    labels: {example.com/appended: "yes"}' >>cluster.yaml
expect v1.34.3 sh -c 'kubectl version --client -o json | jq -r .clientVersion.gitVersion'

echo "no capability over the host's modules (16), devices (17) or clock (25)"
capabilities=$(sed -n 's/^CapEff:\s*/0x/p' /proc/self/status)
expect 0 echo $((capabilities & (1 << 16 | 1 << 17 | 1 << 25)))
((capabilities != 0))

echo "a bare node"
expect 'root cp-1' on cp-1 'echo $(whoami) $(hostname)'
expect $'active\nrunning' on cp-1 'systemctl is-active open-vm-tools; systemctl is-system-running'
expect '' on cp-1 'type -P containerd runc kubeadm kubelet kubectl crictl kubeadm-vsphere; ls -d /etc/containerd /etc/kubernetes 2>&-; true'
expect 0 on cp-1 sysctl -n net.ipv4.ip_forward

echo "add"
lab add w-1
expect w-1 on 192.0.2.12 hostname
uuid=$(on w-1 cat /sys/class/dmi/id/product_serial)
kubeadm-vsphere render --out bundle
grep -rq example.com/appended bundle
provider_id=$(vm w-1)
[[ $provider_id == vsphere://42* ]]
expect 2 sh -c 'cut -d " " -f 3 .ssh/known_hosts | sort -u | wc -l'
refused 1 'has a node w-1 already' lab add w-1
refused 1 'is not a host name' lab add ../w
refused 1 'has no node w-9' lab wipe w-9
refused 2 'there is no verb melt' lab melt w-1

echo "power-off and power-on"
on w-1 'echo kept >note; echo net.ipv4.ip_forward=1 >/etc/sysctl.d/forward.conf; touch /run/before'
lab power-off w-1
refused 255 'port 22' on w-1 true
expect w-1 powered_off
refused 1 'is powered off' lab hang w-1
lab power-on w-1
expect $'kept\n1' on w-1 'test ! -e /run/before && cat note && sysctl -n net.ipv4.ip_forward'
lab power-on w-1

echo "reboot and poweroff"
on w-1 'touch /run/before; reboot' || true # the connection may drop first
eventually on w-1 test ! -e /run/before
on w-1 poweroff || true
eventually expect w-1 powered_off
lab power-on w-1

echo "hang"
lab hang w-1
refused 255 'port 22' on w-1 true
expect '' powered_off
expect "$provider_id" vm w-1
refused 1 'is on, and hangs' lab power-on w-1

echo "wipe"
lab wipe w-1
expect "$uuid" on w-1 'test ! -e note && test ! -e /etc/sysctl.d/forward.conf && cat /sys/class/dmi/id/product_serial'
expect w-1 on 192.0.2.12 hostname
expect "$provider_id" vm w-1

echo "every promise is kept"
