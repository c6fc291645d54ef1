package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v2"
)

// config is vsphere.conf. As upstream, keys are case-sensitive and unknown ones are ignored.
type config struct {
	Global   endpoint            `yaml:"global"`
	VCenters map[string]endpoint `yaml:"vcenter"`
	Labels   zoneCategories      `yaml:"labels"`
	Nodes    addressRules        `yaml:"nodes"`
}

type endpoint struct {
	Server          string   `yaml:"server"`
	Port            uint16   `yaml:"port"`
	User            string   `yaml:"user"`
	Password        string   `yaml:"password"`
	SecretName      string   `yaml:"secretName"`
	SecretNamespace string   `yaml:"secretNamespace"`
	CAFile          string   `yaml:"caFile"`
	Thumbprint      string   `yaml:"thumbprint"`
	Insecure        bool     `yaml:"insecureFlag"`
	Datacenters     []string `yaml:"datacenters"`
	IPFamilies      []string `yaml:"ipFamily"`
}

type zoneCategories struct {
	Region string `yaml:"region"`
	Zone   string `yaml:"zone"`
}

type addressRules struct {
	InternalCIDRs         string `yaml:"internalNetworkSubnetCidr"`
	ExternalCIDRs         string `yaml:"externalNetworkSubnetCidr"`
	ExcludedInternalCIDRs string `yaml:"excludeInternalNetworkSubnetCidr"`
	ExcludedExternalCIDRs string `yaml:"excludeExternalNetworkSubnetCidr"`
	InternalNetwork       string `yaml:"internalVmNetworkName"`
	ExternalNetwork       string `yaml:"externalVmNetworkName"`
}

func parseConfig(content []byte, dualStackAllowed bool) (*config, error) {
	var c config
	if err := yaml.Unmarshal(content, &c); err != nil {
		return nil, err
	}
	if len(c.VCenters) == 0 {
		if c.Global.Server == "" {
			return nil, errors.New("no vCenter is configured")
		}
		c.VCenters = map[string]endpoint{c.Global.Server: c.Global}
	}
	for label, e := range c.VCenters {
		e = e.inherit(c.Global)
		if e.Server == "" {
			return nil, fmt.Errorf("vcenter %s has no server", label)
		}
		if len(e.IPFamilies) > 1 && !dualStackAllowed {
			return nil, errors.New("two IP families need ENABLE_ALPHA_DUAL_STACK in the environment")
		}
		c.VCenters[label] = e
	}
	return &c, nil
}

func (e endpoint) inherit(global endpoint) endpoint {
	e.Port = cmp.Or(e.Port, global.Port, 443)
	e.User = cmp.Or(e.User, global.User)
	e.Password = cmp.Or(e.Password, global.Password)
	e.SecretName = cmp.Or(e.SecretName, global.SecretName)
	e.SecretNamespace = cmp.Or(e.SecretNamespace, global.SecretNamespace)
	e.CAFile = cmp.Or(e.CAFile, global.CAFile)
	e.Thumbprint = cmp.Or(e.Thumbprint, global.Thumbprint)
	e.Insecure = e.Insecure || global.Insecure
	if len(e.Datacenters) == 0 {
		e.Datacenters = global.Datacenters
	}
	if len(e.IPFamilies) == 0 {
		e.IPFamilies = global.IPFamilies
	}
	if len(e.IPFamilies) == 0 {
		e.IPFamilies = []string{"ipv4"}
	}
	return e
}

func (c *config) endpoints() []endpoint {
	var all []endpoint
	for _, label := range slices.Sorted(maps.Keys(c.VCenters)) {
		all = append(all, c.VCenters[label])
	}
	return all
}
