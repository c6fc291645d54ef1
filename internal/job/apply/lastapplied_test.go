//go:build realbin

package apply_test

import (
	"strings"
	"testing"
)

func TestNoOldPasswordStaysInTheLastAppliedAnnotation(t *testing.T) {
	const (
		configMap   = "ConfigMap kube-system/vsphere-cloud-config"
		account     = "ServiceAccount kube-system/cloud-controller-manager"
		lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
	)
	s := newSite(t)
	own := func(password string) string {
		return `{apiVersion: v1, kind: ConfigMap, metadata: {name: own, namespace: default}, data: {conf: "password:\n  ` + password + `\n"}}`
	}
	s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: vsphere-cloud-config, namespace: kube-system},
  data: {vsphere.conf: "global: {password: ` + oldPassword + `}"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: cloud-controller-manager, namespace: kube-system}}
---
` + own(oldPassword))
	s.write("own.yaml", "---\n"+own("from-a-vault"))
	s.configure("manifests: [own.yaml]")
	original := s.get(configMap, `{.metadata.annotations.kubectl\.kubernetes\.io/last-applied-configuration}`)
	s.wantText(original, oldPassword)
	expectClean := func(s *site) {
		for _, object := range []string{configMap, account, "ConfigMap default/own"} {
			text := s.get(object, "{.metadata}{.data}")
			if text == "" || strings.Contains(text, oldPassword) || strings.Contains(text, lastApplied) {
				s.Errorf("%s is %s", object, text)
			}
		}
		equal(s, s.apply().steps(), nil)
	}

	s.step("when it is adopted", func(s *site) {
		r := s.apply("--adopt")
		s.wantText(strings.Join(r.steps(), "\n"), "adopt "+configMap, "adopt "+account)
		s.wantText(r.diff("ConfigMap default/own"), "-      [redacted]\n+      [redacted]\n")
		expectClean(s)
	})
	s.step("when an earlier release adopted it", func(s *site) {
		s.kubectl("", "-n", "kube-system", "annotate", "configmap", "vsphere-cloud-config", lastApplied+"="+original)
		equal(s, s.apply("--dry-run").steps(), []string{"update " + configMap})
		s.wantText(s.get(configMap, "{.metadata.annotations}"), oldPassword)
		s.wantText(s.apply().diff(configMap), lastApplied)
		expectClean(s)
	})
	s.step("kubectl's copy of the built-in object is no change", func(s *site) {
		s.create(s.kubectl("", "-n", "kube-system", "get", "configmap", "vsphere-cloud-config", "-o", "yaml"))
		s.wantText(s.get(configMap, "{.metadata.annotations}"), lastApplied)
		equal(s, s.apply().steps(), nil)
	})
}
