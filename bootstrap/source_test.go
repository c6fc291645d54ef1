package bootstrap_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
)

const trustsCAFile = "vcenters: [{server: a, folders: [/dc1/vm], caFile: ca}]"

func load(t *testing.T, line string, files ...string) (*bootstrap.Cluster, error) {
	t.Helper()
	return bootstrap.Load(filepath.Join(writeFiles(t, append(files, "cluster.yaml", clusterYAML(line))...), "cluster.yaml"))
}

func TestOnlyTheCertificatesOfACAFileAreKept(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		t.Fatal(err)
	}
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))
	for name, content := range map[string]string{
		"with a key":   "Bag Attributes\n" + key + certificate,
		"DER":          string(der),
		"from Notepad": "\ufeff" + strings.ReplaceAll(certificate, "\n", "\r\n"),
	} {
		loaded, err := load(t, trustsCAFile, "ca", content)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		got, _ := loaded.Source.Read("ca")
		equal(t, name, string(got), certificate)
	}
	beside, err := load(t, trustsCAFile+"\nmanifests: [.]", "ca", key+certificate, "kustomization.yaml", "")
	if err != nil {
		t.Fatal(err)
	}
	got, _ := beside.Source.Read("ca")
	equal(t, "inside a kustomize folder", string(got), certificate)
	equal(t, "what that folder's generators get", string(beside.Source.Files[beside.Source.Path("ca")]), key+certificate)

	_, err = load(t, trustsCAFile, "ca", key)
	contains(t, problems(t, err).Error(), "cluster.yaml:5: vcenters[0].caFile: holds no certificate")
}

func TestAKustomizeFolderIsReadWithItsBases(t *testing.T) {
	loaded, err := load(t, "manifests: [overlay]",
		"overlay/kustomization.yaml", "resources: [../base, .]", "overlay/.git/HEAD", "",
		"base/Kustomization", "resources: [a.yaml]\r\n", "base/a.yaml", "\ufeffa: b\r\n", "base/data.bin", "\xff\r\n",
		"unrelated/kustomization.yaml", "")
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]string{}
	for path, content := range loaded.Source.Files {
		got[strings.TrimPrefix(path, loaded.Source.Dir)] = string(content)
	}
	equal(t, "files", slices.Sorted(maps.Keys(got)),
		[]string{"/base/Kustomization", "/base/a.yaml", "/base/data.bin", "/overlay/kustomization.yaml"})
	equal(t, "text and data", []string{got["/base/a.yaml"], got["/base/data.bin"]}, []string{"a: b\n", "\xff\r\n"})
}

func TestAFileThatCannotBeReadIsNamedAtItsLine(t *testing.T) {
	for line, says := range map[string]string{
		trustsCAFile:                  ":5: vcenters[0].caFile: ",
		"manifests: [absent.yaml]":    "absent.yaml cannot be read",
		"manifests: [plain]":          "a folder without a kustomization.yaml",
		"patches: [{path: plain}]":    ":8: patches[0].path: ",
		"manifests: [plain/data.bin]": "is not UTF-8",
	} {
		_, err := load(t, line, "plain/data.bin", "a\xffb")
		contains(t, problems(t, err).Error(), says)
	}
}

func TestParseReadsNoFile(t *testing.T) {
	_, err := cluster(t, "manifests: [absent.yaml]").Source.Read("absent.yaml")
	contains(t, problems(t, err).Error(), "needs the original cluster.yaml")
}
