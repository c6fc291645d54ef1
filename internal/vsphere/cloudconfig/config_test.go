package cloudconfig

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"gopkg.in/gcfg.v1"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

const providerYAML = `
global:
  port: 8443
  insecureFlag: true
  secretName: login
  secretNamespace: kube-system
  ipFamily: [ipv6, ipv4]
  soapRoundtripCount: 5
vcenter:
  north:
    server: vc-n.example.com
    insecureFlag: false
    datacenters: [hall-1, /emea/hall-2]
  south: {server: vc-s.example.com, port: 443, Thumbprint: AA}
labels: {region: r, zone: z}
nodes:
  internalNetworkSubnetCidr: 192.0.2.7/24,2001:db8::/64
  exclude-internal-network-subnet-cidr: 192.0.2.100/32
`

func parse(t *testing.T, name, text string) *Config {
	t.Helper()
	config, err := ParseAny(name, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func expect[T any](t *testing.T, got T, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("got  %s\nwant %s", text, want)
	}
}

func ignored(config *Config) (lines []string) {
	for _, i := range config.Ignored {
		lines = append(lines, fmt.Sprintf("%d %s -> %s;", i.Line, i.Setting, i.Meant))
	}
	return lines
}

func TestProviderYAMLInheritsAndIgnoresAsTheProviderDoes(t *testing.T) {
	config := parse(t, "vsphere.conf", providerYAML)
	expect(t, config.VCenters, "[{vc-n.example.com 8443 true   [hall-1 /emea/hall-2] { [redacted]} login kube-system 10}"+
		" {vc-s.example.com 443 true   [] { [redacted]} login kube-system 14}]")
	expect(t, config.Rules, "{[ipv6 ipv4] [192.0.2.0/24 2001:db8::/64]  [] []  []}")
	expect(t, config.Zones, "{r z}")
	expect(t, config.Rest, "[global.soapRoundtripCount]")
	expect(t, ignored(config), "[12 vcenter.north.insecureFlag -> ; 14 vcenter.south.Thumbprint -> thumbprint; "+
		"18 nodes.exclude-internal-network-subnet-cidr -> excludeInternalNetworkSubnetCidr;]")
}

func TestTheReaderIsToldFromTheKeys(t *testing.T) {
	const base = "[Global]\n%s\n[VirtualCenter \"vc\"]\ndatacenters = dc\n%s\n"
	for _, c := range []struct {
		name, global, more string
		want               Reader
	}{
		{"vsphere.conf", "", "", Provider},
		{"csi-vsphere.conf", "", "", CSI},
		{"vsphere.conf", "cluster-id = a", "[Workspace]\nfolder = f", CSI},
		{"vsphere.conf", "cluster-id = a\nsecret-name = s", "", Provider},
		{"vsphere.conf", "", "[Workspace]\nfolder = f", InTree},
		{"vsphere.conf", "working-dir = f", "", InTree},
		{"vsphere.conf", "", "[Workspace]\nfolder = f\n[Nodes]\ninternal-vm-network-name = n", Provider},
	} {
		if got := parse(t, c.name, fmt.Sprintf(base, c.global, c.more)).Reader; got != c.want {
			t.Errorf("%+v: read by %s", c, got)
		}
	}
}

func TestINIIsReadInAnyCaseAndTheLastKeyWins(t *testing.T) {
	config := parse(t, "csi.conf", "\ufeff; note\r\n[GLOBAL]\r\nCluster-ID = one\r\ncluster-id = “two” # note\r\nInsecure-Flag\r\n"+
		"[virtualcenter \"VC\"]\r\nuser = \"LAB\\\\svc\"\r\nHalfAPassword\r\n[Labels]\r\n"+
		"zone=z\r\nregion=r\r\n[TopologyCategory \"z\"]\r\nlabel=a/b")
	expect(t, config.ClusterID, "“two”")
	expect(t, config.VCenters, `[{VC 443 true   [] {LAB\svc [redacted]}   6}]`)
	expect(t, config.TopologyLabels, "map[z:a/b]")
	expect(t, ignored(config), `[3 [GLOBAL] Cluster-ID -> ; 8 [virtualcenter "VC"] (line 8) -> ;]`)
}

func TestAnErrorGivesTheLineAndNotItsText(t *testing.T) {
	for _, line := range []string{
		`password = "s3\qcret"`, `password = s3\cret`, `password = "s3cret`,
		`password: s3cret`, `s3cret!`, `port = s3cret`, `[s3cret x]`,
	} {
		_, err := ParseAny("f.conf", []byte("[VirtualCenter \"vc\"]\n"+line+"\n"))
		if !diag.IsInput(err) || !strings.HasPrefix(err.Error(), "f.conf:2: ") ||
			strings.Contains(err.Error(), "s3") || strings.Contains(err.Error(), "!") {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestAnUnfilledPlaceholderIsNotReadAsNothing(t *testing.T) {
	for _, line := range []string{"datacenters: {{ dc }}", "datacenters: [{{ dc }}]", "thumbprint: {{ print }}"} {
		_, err := ParseAny("f.conf", []byte("global:\n  "+line+"\n  server: vc\n  password: {{ secret }}\n"))
		if problems, _ := errors.AsType[diag.Problems](err); len(problems) != 1 || problems[0].Line != 2 {
			t.Errorf("%s: got %v, want a problem on line 2 alone", line, err)
		}
	}
}

func TestAPortOfZeroInYAMLIsInherited(t *testing.T) {
	expect(t, parse(t, "f", "global: {port: 8443}\nvcenter: {a: {server: vc, port: 0}}").VCenters[0].Port, "8443")
}

func TestAFileWithEndlessSectionsIsRefused(t *testing.T) {
	_, err := ParseAny("f", []byte(strings.Repeat("[Global]\n", 2001)))
	if !diag.IsInput(err) || !strings.Contains(err.Error(), "limit of 2000") {
		t.Errorf("got %v", err)
	}
}

func TestSecretKeysInBothForms(t *testing.T) {
	data := map[string][]byte{
		"vc.username": []byte("u\n"), "vc.password": []byte("p\n"),
		"server_1": []byte("2001:db8::5"), "username_1": []byte("v"), "password_1": []byte("q\n"),
	}
	accounts, err := Accounts(data)
	if err != nil || accounts["vc"].User != "u" || accounts["vc"].Password != "p" || accounts["2001:db8::5"].Password != "q\n" {
		t.Errorf("accounts %v, error %v", accounts, err)
	}
	data["ca.crt"] = nil
	if _, err := Accounts(data); err == nil || !strings.Contains(err.Error(), "ca.crt") {
		t.Errorf("an unknown key gave %v", err)
	}
}

// FuzzParse also holds the INI reading to gcfg's, on the value that must never change.
func FuzzParse(f *testing.F) {
	f.Add(providerYAML)
	for _, id := range []string{`a`, `"a b" c ; d`, `"a\\n\n\"b"`, "a\\\n b", `a\"b`, `"a\q"`, `"`, ``} {
		f.Add("[Global]\ncluster-id = " + id + "\n")
	}
	f.Fuzz(func(t *testing.T, text string) {
		config, err := Parse(CSI, "f", []byte(text))
		if err != nil && !diag.IsInput(err) {
			t.Fatalf("an error that is not wrong input: %v", err)
		}
		if err != nil || !strings.HasPrefix(text, "[Global]\n") || strings.Contains(text, "\r") {
			return
		}
		var theirs struct {
			Global struct {
				ID string `gcfg:"cluster-id"`
			}
		}
		if gcfg.ReadStringInto(&theirs, text) == nil && theirs.Global.ID != config.ClusterID {
			t.Fatalf("cluster-id is %q, and gcfg reads %q", config.ClusterID, theirs.Global.ID)
		}
	})
}
