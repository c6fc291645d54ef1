# shellcheck shell=bash
# What the two floors of `make bench-up` share. They run on the lab's workstation, beside a rendered bundle.
set -euo pipefail

work=$(mktemp -d)
export KUBECONFIG=$work/admin.conf

# step TEXT... marks the time, in the form of --progress json.
step() {
	printf '{"time": "%s", "message": "%s"}\n' "$(date --utc +%FT%T.%NZ)" "$*" >&2
}

# on NODE COMMAND... logs in once for each node.
on() {
	ssh -o ControlMaster=auto -o ControlPath="$work/%n" -o ControlPersist=60 "$@"
}

# at_once FUNCTION NODE... fails if it does for any node.
at_once() {
	local node job jobs=()
	for node in "${@:2}"; do
		"$1" "$node" &
		jobs+=($!)
	done
	for job in "${jobs[@]}"; do
		wait "$job"
	done
}

send_files() {
	tar -c -C "bundle/nodes/$1" . | on "$1" 'mkdir -p /etc/kubernetes/vsphere && tar -x -C /etc/kubernetes/vsphere'
}
