package credentials

import "testing"

func TestOneUserIsKnownByAllItsSpellings(t *testing.T) {
	for other, same := range map[string]bool{
		"k8s@vsphere.local": true, "K8S@VSPHERE.LOCAL": true, `VSPHERE.LOCAL\k8s`: true, `VSPHERE\k8s`: true, "k8s": true,
		"fence@vsphere.local": false, "k8s@corp.example": false, `VS\k8s`: false,
	} {
		if SameUser("k8s@vsphere.local", other) != same || SameUser(other, "k8s@vsphere.local") != same {
			t.Errorf("%s: want %t", other, same)
		}
	}
}
