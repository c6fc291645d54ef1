// Package e2e holds the scenarios that run kubeadm-vsphere on real nodes. docs/testing.md describes the lab.
package e2e

import (
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/test/e2e/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }
