//go:build !realbin

package upgrade_test

import (
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
)

// startAPIServer gives the workflow tests a stand-in. With the tag realbin, the same tests get a real one.
func startAPIServer(t *testing.T) *rest.Config { return apistandin.Start(t).Config }
