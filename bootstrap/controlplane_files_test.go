package bootstrap_test

import (
	"strings"
	"testing"
)

func withFiles(list string) string {
	return "controlPlane: {endpoint: 192.0.2.100, files: [" + list + "]}"
}

func TestControlPlaneFilesGoByTheirBaseNames(t *testing.T) {
	loaded, err := load(t, withFiles("policy.yaml, sso/ca.pem"), "policy.yaml", "\ufeffa: b\r\n", "sso/ca.pem", "")
	if err != nil {
		t.Fatal(err)
	}
	files, err := loaded.ControlPlaneFiles()
	if err != nil {
		t.Fatal(err)
	}
	_, hasEmpty := files["ca.pem"]
	equal(t, "policy.yaml", string(files["policy.yaml"]), "a: b\n")
	equal(t, "both files are there", hasEmpty && len(files) == 2, true)

	_, err = cluster(t, withFiles("policy.yaml")).ControlPlaneFiles()
	contains(t, problems(t, err).Error(), "policy.yaml was not loaded")
}

func TestWrongControlPlaneFiles(t *testing.T) {
	for list, want := range map[string]string{
		`absent`:                   "absent cannot be read",
		`sub`:                      "sub is a folder",
		`""`:                       "files[0]: is empty",
		`"https://a.example/p"`:    "is a URL",
		`"*.yaml"`:                 `"*.yaml" cannot be a file's name`,
		`"a,b"`:                    `"a,b" cannot be a file's name`,
		`..`:                       `".." cannot be a file's name`,
		`half, sub/half`:           "files[1]: has the same name as half",
		`half, other-half, binary`: "binary is not UTF-8",
		`half, other-half, byte`:   "files[2]: takes the files beyond 512 KiB",
	} {
		half := strings.Repeat("x", 256<<10)
		_, err := load(t, withFiles(list), "half", half, "other-half", half, "sub/half", "", "byte", "x", "binary", "\x30\x82\x00\xff\x01")
		found := problems(t, err)
		contains(t, found.Error(), want)
		equal(t, list+": problems", len(found), 1)
	}
}
