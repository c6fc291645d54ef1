//go:build realbin

package apply_test

import (
	"fmt"
	"testing"
)

func TestOnlyARealCompetitorStopsApply(t *testing.T) {
	s := newSite(t)
	s.configure("csi: {clusterID: prod}")
	s.apply()
	const (
		image      = `{name: main, image: "mirror.example/cloud-provider-vsphere:v1.36.0"}`
		deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: team},
  spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {%s}}}}`
	)
	s.create(`{apiVersion: v1, kind: Namespace, metadata: {name: team}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: team}}
---
{apiVersion: v1, kind: Pod, metadata: {name: flag, namespace: team},
  spec: {containers: [{name: main, image: tool, args: [--cloud-provider=vsphere]}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: ended, namespace: kube-system}, spec: {containers: [` + image + `]}}`)
	s.kubectl("", "-n", "kube-system", "patch", "pod", "ended", "--subresource=status", "-p", `{"status":{"phase":"Succeeded"}}`)
	s.create(fmt.Sprintf(deployment, "driver", "containers: [{name: vsphere-csi-controller, image: tool}]"))
	s.create(fmt.Sprintf(deployment, "copy", "serviceAccountName: copy, containers: ["+image+"]"))
	s.create(fmt.Sprintf(deployment, "hosted", "containers: [{name: main, image: cpi, args: [--cloud-provider=vsphere, --kubeconfig=/k]}]"))

	s.step("lookalikes neither stop it nor are adopted", func(s *site) {
		r := s.apply("--adopt")
		equal(s, r.steps(), nil)
		equal(s, s.apply("--secrets-only").finding("addon-not-ours"), "")
		s.wantText(r.finding("not-checked"), "Deployment team/hosted", "another cluster")
	})
	s.step("one on the host's network counts", func(s *site) {
		s.create(fmt.Sprintf(deployment, "on-host", "hostNetwork: true, containers: [{name: main, image: cloud-provider-vsphere}]"))
		s.refused("addon-not-ours", "Deployment team/on-host")
		s.kubectl("", "-n", "team", "delete", "deployment", "on-host")
	})
	s.step("one that may change Nodes counts", func(s *site) {
		s.kubectl("", "create", "clusterrolebinding", "copy", "--clusterrole=kubeadm-vsphere:cloud-provider", "--serviceaccount=team:copy")
		s.kubectl("", "-n", "team", "set", "image", "deployment/copy", "main=mirror.example/cloud-provider-vsphere:v1.34.0")
		s.refused("addon-not-ours", "Deployment team/copy")
	})
}
