package addons

import (
	"bytes"
	"fmt"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/render/manifest"
)

// Secrets returns the cloud provider's Secret and, with CSI, the driver's.
// accounts holds the addons' account for each vCenter, in the order of cluster.yaml.
func Secrets(cluster *bootstrap.Cluster, accounts []bootstrap.Account) ([]corev1.Secret, error) {
	if len(accounts) != len(cluster.VCenters) {
		return nil, fmt.Errorf("%d accounts for %d vCenters", len(accounts), len(cluster.VCenters))
	}
	if err := checkAccounts(cluster, accounts).Err(); err != nil {
		return nil, err
	}
	logins := map[string][]byte{}
	for i, vcenter := range cluster.VCenters {
		user, password := []byte(accounts[i].User), []byte(accounts[i].Password.Reveal())
		if id := strconv.Itoa(i); fitsDottedKeys(vcenter.Server, accounts[i]) {
			logins[vcenter.Server+".username"], logins[vcenter.Server+".password"] = user, password
		} else {
			logins["server_"+id], logins["username_"+id], logins["password_"+id] = []byte(vcenter.Server), user, password
		}
	}
	secrets := []corev1.Secret{secret(Namespace, ProviderSecret, logins)}
	if cluster.CSI == nil {
		return secrets, nil
	}

	if err := checkCSIConfig(cluster).Err(); err != nil {
		return nil, err
	}
	file := csiConfig(cluster)
	for i, vcenter := range cluster.VCenters {
		own := section{"VirtualCenter", vcenter.Server}
		file.set(own, "user", accounts[i].User)
		file.set(own, "password", accounts[i].Password.Reveal())
	}
	return append(secrets, secret(CSINamespace, CSISecret, map[string][]byte{csiConfigKey: file.encode()})), nil
}

// fitsDottedKeys reports whether the provider reads SERVER.username and SERVER.password back as written.
// It cuts a key at the first such word and a value at a final line end, and a key cannot hold a colon.
func fitsDottedKeys(server string, account bootstrap.Account) bool {
	return len(validation.IsConfigMapKey(server+".password")) == 0 &&
		!strings.Contains(server, ".username") && !strings.Contains(server, ".password") && !strings.Contains(server, "_") &&
		!strings.HasSuffix(account.User, "\n") && !strings.HasSuffix(account.Password.Reveal(), "\n")
}

func checkAccounts(cluster *bootstrap.Cluster, accounts []bootstrap.Account) (problems diag.Problems) {
	for i, account := range accounts {
		server := cluster.VCenters[i].Server
		problem := func(message, fix string) {
			problems = append(problems, diag.Problem{Message: "the addons' account for " + server + " " + message, Fix: fix})
		}
		switch {
		case account.User == "" || account.Password == "":
			problem("lacks a user or a password", "set both")
		case cluster.CSI == nil:
		case len(checks.CSIUser(account.User)) > 0:
			problem("has a user name with which the CSI driver does not start",
				`write it as NAME@DOMAIN or DOMAIN\NAME, in letters, digits, dots, hyphens and (in NAME) underscores`)
		case !fitsINI(account.Password.Reveal()):
			problem("has a password with a carriage return, a NUL or invalid UTF-8, which the CSI driver's file cannot carry",
				"look for a Windows line end where it is stored, or change it")
		}
	}
	return problems
}

func secret(namespace, name string, data map[string][]byte) corev1.Secret {
	return corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{managedByLabel: managedByUs}},
		Type:       corev1.SecretTypeOpaque,
		Data:       data,
	}
}

// EncodeSecrets writes Secrets as YAML that kubectl and ReadAccounts take. The text holds the passwords.
func EncodeSecrets(secrets []corev1.Secret) ([]byte, error) { return manifest.EncodeTyped(secrets...) }

// ReadAccounts finds the account for each of the cluster's vCenters in the
// text of EncodeSecrets. name is the file's, for errors, which quote none of it.
func ReadAccounts(cluster *bootstrap.Cluster, name string, text []byte) ([]bootstrap.Account, error) {
	wrong := func(message string) error {
		const fix = "make the file with `kubeadm-vsphere secrets`, from this cluster's cluster.yaml"
		return diag.Problems{{File: name, Message: message, Fix: fix}}
	}
	objects, err := manifest.Parse(name, text)
	if err != nil {
		return nil, wrong("is not YAML or JSON of Kubernetes objects")
	}
	id := manifest.ID{Kind: "Secret", Namespace: Namespace, Name: ProviderSecret}
	var stored corev1.Secret
	if object := manifest.Find(objects, id); object == nil || object.Into(&stored) != nil {
		return nil, wrong("holds no readable " + id.String())
	}
	values := map[string][]byte{}
	maps.Copy(values, stored.Data)
	for key, value := range stored.StringData {
		values[key] = []byte(value)
	}

	accounts := make([]bootstrap.Account, len(cluster.VCenters))
	for i, vcenter := range cluster.VCenters {
		user := bytes.TrimSuffix(values[vcenter.Server+".username"], []byte("\n"))
		password := bytes.TrimSuffix(values[vcenter.Server+".password"], []byte("\n"))
		for key, server := range values {
			if id, numbered := strings.CutPrefix(key, "server_"); numbered && string(server) == vcenter.Server {
				user, password = values["username_"+id], values["password_"+id]
			}
		}
		if len(user) == 0 || len(password) == 0 {
			return nil, wrong("holds no user and password for vCenter " + vcenter.Server)
		}
		accounts[i] = bootstrap.Account{User: string(user), Password: bootstrap.Secret(password)}
	}
	return accounts, nil
}
