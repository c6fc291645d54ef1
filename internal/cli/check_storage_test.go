package cli

import "testing"

func TestAStorageClassIsJudgedAsItsPatchesLeaveIt(t *testing.T) {
	edit := inExample(t, "highly-available")
	edit("cluster.yaml", "\ncsi:", `
patches:
  - target: {kind: StorageClass, name: shared}
    patch: '[{op: replace, path: /parameters/datastoreurl, value: "ds:///vmfs/volumes/gone/"}]'
csi:`)
	edit("cluster.yaml", "storagePolicy: k8s-standard", "storagePolicy: k8s-standart")
	for _, command := range []string{"check", "render"} {
		offline(t, command).expect(t, 1, "datastore-not-shared", "ds:///vmfs/volumes/gone/", "storage-policy-not-found", `write "k8s-standard"`)
	}
	expectNoBundle(t)
}
