package credentials_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/credentials"
)

func vcenterWith(t *testing.T, assignments string) (bootstrap.VCenter, error) {
	const unset = "VSPHERE_SERVER= GOVC_URL= VSPHERE_THUMBPRINT= GOVC_TLS_CA_CERTS= GOVC_INSECURE= "
	for assignment := range strings.FieldsSeq(unset + assignments) {
		variable, value, _ := strings.Cut(assignment, "=")
		t.Setenv(variable, value)
	}
	return credentials.VCenterFromEnvironment()
}

func TestTheEnvironmentNamesAVCenterAndItsTrust(t *testing.T) {
	for assignments, want := range map[string]bootstrap.VCenter{
		"": {},
		"VSPHERE_SERVER=VC.example GOVC_URL=other.example":               {Server: "vc.example", Port: 443},
		"GOVC_URL=https://me:hunter2@vc.example:8443/sdk":                {Server: "vc.example", Port: 8443},
		"GOVC_URL=vc.example GOVC_INSECURE=true":                         {Server: "vc.example", Port: 443, Insecure: true},
		"GOVC_URL=vc.example GOVC_INSECURE=0":                            {Server: "vc.example", Port: 443},
		"GOVC_TLS_CA_CERTS=/ca.pem GOVC_INSECURE=1":                      {CAFile: "/ca.pem"},
		"GOVC_INSECURE=1 VSPHERE_THUMBPRINT=" + strings.Repeat("ab", 20): {Thumbprint: strings.Repeat("AB:", 19) + "AB"},
	} {
		if got, err := vcenterWith(t, assignments); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v", assignments, got, err, want)
		}
	}
}

func TestAWrongVariableIsNamedAndNotQuoted(t *testing.T) {
	for _, assignment := range []string{
		"GOVC_URL=http://me:hunter2@vc.example", "VSPHERE_THUMBPRINT=hunter2", "GOVC_INSECURE=hunter2", "GOVC_TLS_CA_CERTS=/a:/b",
	} {
		variable, _, _ := strings.Cut(assignment, "=")
		_, err := vcenterWith(t, assignment)
		if !diag.IsInput(err) || !strings.HasPrefix(err.Error(), variable+": ") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", assignment, err)
		}
	}
}
