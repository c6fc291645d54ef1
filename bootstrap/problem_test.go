package bootstrap_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

func TestACallerGetsTheFileLineAndFixOfWrongInput(t *testing.T) {
	_, err := bootstrap.Parse("c.yaml", []byte("apiVersion: v1\nkind: Cluster\n"))
	problems, wrong := errors.AsType[bootstrap.Problems](err)
	equal(t, "whether it is wrong input", wrong, true)
	encoded, _ := json.Marshal(append(problems, bootstrap.Problem{Message: "is odd"}))
	equal(t, "the JSON", string(encoded), `[{"file":"c.yaml","line":1,"path":"apiVersion","message":"is \"v1\"",`+
		`"fix":"start the file with apiVersion: kubeadm-vsphere.dev/v1alpha1 and kind: Cluster"},{"message":"is odd","fix":""}]`)
}
