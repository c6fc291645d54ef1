package addons_test

import (
	"strings"
	"testing"

	"gopkg.in/gcfg.v1"
	"pgregory.net/rapid"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/addons"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// driverFile is csi-vsphere.conf as the driver declares it to gcfg.
type driverFile struct {
	Global struct {
		ClusterID  string `gcfg:"cluster-id"`
		Thumbprint string
	}
	VirtualCenter    map[string]*driverVCenter
	Labels           driverLabels
	TopologyCategory map[string]*struct{ Label string }
}

type driverVCenter struct {
	User, Password, Port, Datacenters, Thumbprint string
	Insecure                                      bool `gcfg:"insecure-flag"`
}

type driverLabels struct {
	Region, Zone string
	Categories   string `gcfg:"topology-categories"`
}

func readINI(t interface{ Fatalf(string, ...any) }, text string) (file driverFile) {
	if err := gcfg.ReadStringInto(&file, text); err != nil {
		t.Fatalf("gcfg: %v\n%s", err, text)
	}
	return file
}

func TestAnyPasswordIsReadBackOrRefused(t *testing.T) {
	cluster := load(t, "csi: {clusterID: prod}")
	awkward := rapid.SampledFrom([]string{
		`\`, `"`, `'`, "#", ";", "=", "[", "]", " ", "\n", "\t", "\r", "\x00", "\xff", `\n`, "%s", "é", "\ufeff", "\u2028",
	})
	rapid.Check(t, func(t *rapid.T) {
		password := strings.Join(rapid.SliceOfN(rapid.OneOf(awkward, awkward, rapid.StringN(1, 3, -1)), 1, 8).Draw(t, "parts"), "")
		account := bootstrap.Account{User: `LAB\svc`, Password: bootstrap.Secret(password)}

		secrets, err := addons.Secrets(cluster, []bootstrap.Account{account})
		unfit := strings.Contains(password, "\r") || strings.Contains(password, "\x00") || strings.Contains(password, "\xff")
		if unfit != diag.IsInput(err) {
			t.Fatalf("error %v", err)
		} else if unfit {
			return
		}
		file := readINI(t, string(secrets[1].Data["csi-vsphere.conf"]))
		if got := file.VirtualCenter["vc.example.com"]; got.Password != password || got.User != account.User || file.Global.ClusterID != "prod" {
			t.Fatalf("gcfg read %#v", got)
		}
		text, err := addons.EncodeSecrets(secrets)
		if err != nil {
			t.Fatal(err)
		}
		if accounts, err := addons.ReadAccounts(cluster, "secrets.yaml", text); err != nil || accounts[0] != account {
			t.Fatalf("ReadAccounts gave another account, or %v", err)
		}
	})
}

func TestProviderSecretUsesTheKeyFormThatCarriesTheLogin(t *testing.T) {
	for _, c := range []struct {
		server, password string
		want             map[string]string
	}{
		{"vc.example.com:8443", "pw", map[string]string{"vc.example.com.username": "svc", "vc.example.com.password": "pw"}},
		{"2001:db8::5", "pw", map[string]string{"server_0": "2001:db8::5", "username_0": "svc", "password_0": "pw"}},
		{"vc.password.example", "pw", map[string]string{"server_0": "vc.password.example", "username_0": "svc", "password_0": "pw"}},
		{"vc", "pw\n", map[string]string{"server_0": "vc", "username_0": "svc", "password_0": "pw\n"}},
	} {
		cluster := load(t, `vcenters: [{server: "`+c.server+`", folders: [/dc1/vm]}]`)
		secrets, err := addons.Secrets(cluster, []bootstrap.Account{{User: "svc", Password: bootstrap.Secret(c.password)}})
		must(t, err)

		got := map[string]string{}
		for key, value := range secrets[0].Data {
			got[key] = string(value)
		}
		equal(t, got, c.want)
		equal(t, len(secrets), 1)
	}
}

func TestUserWithoutADomainIsRefusedWithCSI(t *testing.T) {
	_, err := addons.Secrets(load(t, "csi: {}"), []bootstrap.Account{{User: "svc", Password: "pw"}})
	wantWrongInput(t, err, "NAME@DOMAIN")
}

const secretHead = "apiVersion: v1\nkind: Secret\nmetadata: {name: vsphere-cloud-secret, namespace: kubeadm-vsphere}\n"

func TestWrongSecretsFileIsNamedButNotQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"user: svc\npassword: hunter2\n": "is not YAML or JSON of Kubernetes objects",
		"hunter2: [":                     "is not YAML or JSON of Kubernetes objects",
		secretHead + "data: {vc.example.com.password: hunter2!}": "holds no readable Secret " +
			"kubeadm-vsphere/vsphere-cloud-secret",
		secretHead + "stringData: {other.username: svc, other.password: hunter2}": "holds no user and password for vCenter vc.example.com",
	} {
		_, err := addons.ReadAccounts(load(t, ""), "secrets.yaml", []byte(text))
		wantWrongInput(t, err, "secrets.yaml: "+want)
		if err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the error holds the password: %v", err)
		}
	}
}

func FuzzReadAccounts(f *testing.F) {
	cluster := load(f, "")
	f.Add(secretHead + "stringData: {vc.example.com.username: svc, vc.example.com.password: pw}")
	f.Add(secretHead + "data: {server_0: dmMuZXhhbXBsZS5jb20=, username_0: YQ==, password_0: Yg==}")
	f.Fuzz(func(t *testing.T, text string) {
		accounts, err := addons.ReadAccounts(cluster, "secrets.yaml", []byte(text))
		if err != nil && !diag.IsInput(err) || err == nil && (accounts[0].User == "" || accounts[0].Password == "") {
			t.Errorf("got %v, %v", accounts, err)
		}
	})
}
