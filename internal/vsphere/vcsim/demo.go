package vcsim

import "fmt"

// DemoFolder holds the nodes of [Demo].
const DemoFolder = "/dc1/vm/k8s/prod"

// Demo describes a site with the usual traps: nodes whose storage NIC comes first,
// a container bridge, a template among the nodes, and a namesake in another folder.
func Demo() Config {
	config := Config{Tags: map[string]map[string]string{"/dc1": {"k8s-region": "eu"}}}
	for i, rack := range []string{"a", "b", "c"} {
		cluster := "/dc1/host/rack-" + rack
		config.Tags[cluster] = map[string]string{"k8s-zone": "eu-" + rack}
		node := func(prefix string, address int) VM {
			return VM{Path: fmt.Sprint(DemoFolder, "/", prefix, i+1), Host: fmt.Sprint(cluster, "/esx-", i+1), NICs: []NIC{
				{Network: "storage", IPs: []string{fmt.Sprintf("198.51.100.%d/24", address)}},
				{Network: "k8s", IPs: []string{fmt.Sprintf("192.0.2.%d/24", address)}},
				{IPs: []string{"172.17.0.1/16"}},
			}}
		}
		config.VMs = append(config.VMs, node("cp-", 11+i), node("w-", 21+i))
	}
	config.VMs = append(config.VMs,
		VM{Path: DemoFolder + "/node-template", Host: "/dc1/host/rack-a/esx-1", Template: true, PoweredOff: true},
		VM{Path: "/dc1/vm/k8s/staging/w-1", Host: "/dc1/host/rack-c/esx-3", NICs: On("staging", "203.0.113.21/24")},
	)
	return config
}
