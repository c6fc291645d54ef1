package crosscheck_test

import "testing"

func TestPathsInFlags(t *testing.T) {
	const (
		apiServer = "warning path-not-mounted kube-apiserver"
		policy    = "{name: audit-policy-file, value: /etc/audit/policy.yaml}"
		log       = "{name: audit-log-path, value: /var/log/audit/log}"
		pod       = "kind: Pod, name: kube-apiserver"
	)
	api := func(flags, volumes string) string {
		return "\nclusterConfiguration: {apiServer: {extraArgs: [" + flags + "], extraVolumes: [" + volumes + "]}}"
	}
	volume := func(path, more string) string { return "{name: v, hostPath: /srv, mountPath: " + path + more + "}" }
	judge(t, map[string]scenario{
		"no volume":          {keys: api(policy, ""), want: apiServer, says: "write /etc/kubernetes/vsphere/files/policy.yaml"},
		"a folder":           {keys: api(policy, volume("/etc/audit/", ""))},
		"the file itself":    {keys: api(policy, volume("/etc/audit/policy.yaml", ""))},
		"a name's beginning": {keys: api(policy, volume("/etc/aud", "")), want: apiServer},
		"a relative path":    {keys: api("{name: oidc-ca-file, value: ca.pem}", ""), want: apiServer, says: "names ca.pem"},
		"kubeadm's volumes": {
			keys: api("{name: oidc-ca-file, value: /etc/ssl/certs/a}, {name: client-ca-file, value: /etc/kubernetes/pki/a}", ""),
		},
		"a log on no volume": {keys: api(log, ""), want: apiServer, says: "lost with the container"},
		"a log, read-only":   {keys: api(log, volume("/var/log", ", readOnly: true")), want: apiServer, says: "/var/log is mounted read-only"},
		"a log, writable":    {keys: api(log, volume("/var/log/audit", ""))},
		"one of a pair": {
			keys: api("{name: tls-sni-cert-key, value: '/etc/kubernetes/pki/a,/b:c.example'}", ""), want: apiServer, says: "names /b,",
		},
		"not among the files": {
			keys: api("{name: oidc-ca-file, value: /etc/kubernetes/vsphere/files/a}", ""), want: apiServer, says: "has no file of",
		},
		"a flag in a patch": {
			keys: patches(pod, "[{op: add, path: /spec/containers/0/command/-, value: --oidc-ca-file=/a}]"), want: apiServer,
		},
		"a JSON patch's mount": {
			keys: api(policy, "") + patches(pod, "[{op: add, path: /spec/containers/0/volumeMounts/-, value: {name: v, mountPath: /etc}}]"),
		},
		"a merged mount": {keys: api(policy, "") +
			patches(pod, "spec: {containers: [{name: kube-apiserver, volumeMounts: [{name: v, mountPath: /etc/audit}]}]}")},
		"values that are no files": {keys: api("{name: audit-log-path, value: '-'}, {name: audit-log-path, value: /dev/stdout}, "+
			"{name: etcd-prefix, value: /registry}, {name: etcd-servers-overrides, value: '/events#https://a.example'}, "+
			"{name: runtime-config, value: api/all=true}, {name: oidc-ca-file, value: $(CA)}, {name: oidc-groups-prefix, value: /sso/}", "")},
		"the scheduler has no certificates": {
			keys: "\nclusterConfiguration: {scheduler: {extraArgs: [{name: config, value: /etc/kubernetes/pki/a}, " +
				"{name: authorization-always-allow-paths, value: /metrics}, {name: kubeconfig, value: /etc/kubernetes/scheduler.conf}]}}",
			want: "warning path-not-mounted kube-scheduler", says: "scheduler.extraVolumes",
		},
		"etcd": {
			keys: "\nclusterConfiguration: {etcd: {local: {extraArgs: [{name: wal-dir, value: /wal}, {name: log-outputs, value: stderr}, " +
				"{name: client-crl-file, value: /etc/kubernetes/pki/etcd/crl}]}}}",
			want: "warning path-not-mounted etcd", says: "a patch for the Pod etcd",
		},
	})
}
