//go:build realbin

package host

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// The test runs itself again in a network namespace of its own.
func TestTheKernelTellsLeasedAddressesFromStaticOnes(t *testing.T) {
	const inside = "KUBEADM_VSPHERE_TEST_NAMESPACE"
	if os.Getenv(inside) == "" {
		const script = `set -e
			ip link set lo up
			ip address add 192.0.2.11/24 dev lo
			ip address add 198.51.100.11/24 dev lo valid_lft 3600 preferred_lft 3600
			ip address add 2001:db8::11/64 dev lo
			ip address add 2001:db8:1::11/64 dev lo valid_lft 3600 preferred_lft 1800
			exec "$@"`
		command := exec.Command("unshare", "--map-root-user", "--net", "sh", "-c", script, "sh", os.Args[0], "-test.run=^"+t.Name()+"$")
		command.Env = append(os.Environ(), inside+"=1")
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	interfaces, err := running{}.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(interfaces[0].Leased), "[198.51.100.11 2001:db8:1::11]"; got != want {
		t.Errorf("of %v the leased ones are %s, want %s", interfaces[0].Addresses, got, want)
	}
}
