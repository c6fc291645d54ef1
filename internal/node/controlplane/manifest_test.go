package controlplane

import "testing"

func TestAPathLeadsToTheNodeThroughTheInnermostMount(t *testing.T) {
	pod, err := ParseManifest(APIServer, []byte(`{apiVersion: v1, kind: Pod, spec: {
  volumes: [{name: pki, hostPath: {path: /srv/pki}}, {name: keys, hostPath: {path: /srv/keys}},
    {name: one, hostPath: {path: /srv/one.yaml}}],
  containers: [{command: [kube-apiserver], volumeMounts: [{name: one, mountPath: /pki/keys/one.yaml},
    {name: pki, mountPath: /pki}, {name: keys, mountPath: /pki/keys/}, {name: keys, mountPath: /part, subPath: sub}]}]}}`))
	if err != nil {
		t.Fatal(err)
	}
	for seen, want := range map[string]string{
		"/pki/ca.crt":           "/srv/pki/ca.crt",
		"/pki/keys/config.yaml": "/srv/keys/config.yaml",
		"/pki/keys/one.yaml":    "/srv/one.yaml",
		"/pki/keys-old/a":       "/srv/pki/keys-old/a",
		"pki/keys/../ca.crt":    "/srv/pki/ca.crt",
		"/part/a":               "/srv/keys/sub/a",
		"/elsewhere/a":          "/elsewhere/a",
	} {
		if got := pod.HostPath(seen); got != want {
			t.Errorf("%s is %s on the node, want %s", seen, got, want)
		}
	}
}
