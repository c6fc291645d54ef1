package lab

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/guestinfo"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
)

// backdoorAddress is an abstract socket, so each clone's network namespace has its own, and it needs no NIC.
const backdoorAddress = "@lab-hypervisor"

// serveBackdoor answers the stand-ins for VMware Tools in a clone, until the clone stops.
func (n *Node) serveBackdoor(t T, pid int) {
	t.Helper()
	var listener net.Listener
	must(t, n.inNamespaceOf(pid, "net", func() (err error) {
		listener, err = net.Listen("unix", backdoorAddress)
		return err
	}))
	n.clone.backdoor = n.lab.serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var answer string
		err := n.lab.hypervisor.do(func(t T) {
			must(t, r.Context().Err()) // the clone may have stopped while this waited
			request, err := io.ReadAll(r.Body)
			must(t, err)
			answer = n.answerGuest(t, string(request))
		})
		if err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		fmt.Fprint(w, answer)
	}))
}

func (n *Node) answerGuest(t T, request string) string {
	verb, rest, _ := strings.Cut(request, " ")
	key, value, _ := strings.Cut(rest, " ")
	switch verb {
	case "info-get":
		vm, _ := n.lab.VCenter.VM(n.Path)
		value, isSet := vm.ExtraConfig[key]
		if !isSet || !strings.HasPrefix(key, "guestinfo.") {
			t.Fatal("No value found") // cloud-init looks for these words
		}
		return value
	case "info-set":
		if key == guestinfo.HostKey {
			n.noteHostKey(t, value)
		}
		must(t, n.lab.VCenter.SetGuestInfo(n.Path, key, value))
	case "report":
		n.report(t, key, value)
	default:
		t.Fatal("Unknown command")
	}
	return ""
}

// noteHostKey keeps the guest's key for Wipe, and in a Session lets `ssh NAME` trust it.
func (n *Node) noteHostKey(t T, published string) {
	n.hostKey = sshKey{private: n.ReadFile(t, hostKey), public: n.ReadFile(t, hostKey+".pub")}
	if n.lab.trustsClones {
		const replace = `touch .ssh/known_hosts && ssh-keygen -R "$1" && cat >>.ssh/known_hosts`
		n.lab.Workstation.Pipe(t, n.Name+" "+published+"\n", "sh", "-c", replace, "sh", n.Name)
	}
}

// guestLink is an entry of `ip -json address`.
type guestLink struct {
	Name      string `json:"ifname"`
	MAC       string `json:"address"`
	Addresses []struct {
		Local  netip.Addr `json:"local"`
		Length int        `json:"prefixlen"`
	} `json:"addr_info"`
}

// report makes vCenter show what a guest has. Like VMware Tools, it leaves out loopback and the pods' links.
func (n *Node) report(t T, hostName, linksJSON string) {
	var links []guestLink
	must(t, json.Unmarshal([]byte(linksJSON), &links))
	var reported []vcsim.NIC
	for _, link := range links {
		if link.Name == "lo" || strings.HasPrefix(link.Name, "veth") {
			continue
		}
		nic := vcsim.NIC{MAC: link.MAC}
		for _, entry := range link.Addresses {
			nic.IPs = append(nic.IPs, netip.PrefixFrom(entry.Local, entry.Length).String())
			if netip.MustParsePrefix(NodeSubnet).Contains(entry.Local) && !n.clone.routed {
				n.adoptAddress(t, int(entry.Local.As4()[3]))
			}
			if netip.MustParsePrefix(StorageSubnet).Contains(entry.Local) {
				n.StorageIP = entry.Local.String()
			}
		}
		reported = append(reported, nic)
	}

	must(t, n.lab.VCenter.UpdateVM(n.Path, func(vm *vcsim.VM) {
		vm.NoTools, vm.Hostname = false, hostName
		vm.NICs = slices.DeleteFunc(vm.NICs, func(nic vcsim.NIC) bool { return nic.Network == "" })
		for _, nic := range reported {
			if i := slices.IndexFunc(vm.NICs, func(virtual vcsim.NIC) bool { return virtual.MAC == nic.MAC }); i >= 0 {
				vm.NICs[i].IPs = nic.IPs
			} else {
				vm.NICs = append(vm.NICs, nic)
			}
		}
	}))
}
