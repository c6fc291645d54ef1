package main

import "k8s.io/apimachinery/pkg/util/version"

// release is the upstream release to act as: the tag of the image. One that is no version acts as 1.34.
type release struct{ minor uint }

func parseRelease(tag string) release {
	parsed, err := version.ParseGeneric(tag)
	if err != nil {
		return release{minor: 34}
	}
	return release{minor: parsed.Minor()}
}

// watchesAllSecrets says that it needs the Secrets of the whole cluster, and not only those of the configured namespaces.
func (r release) watchesAllSecrets() bool { return r.minor < 32 }

// needsEarlierLookUp says that it initialises a Node with a provider ID only if it has found the VM before.
func (r release) needsEarlierLookUp() bool { return r.minor >= 35 }
