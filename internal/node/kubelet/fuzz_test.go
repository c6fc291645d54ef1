package kubelet_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
)

// What is read from a file can be written as a drop-in, and then reads the same.
func FuzzParseFields(f *testing.F) {
	f.Add("maxPods: 5\nauthorization: {mode: Webhook, other: 1}\nsyncFrequency: 90s")
	f.Add(`{"evictionHard": {"memory.available": "1Gi", "nodefs.available": null}, "featureGates": {}, "logging": {"flushFrequency": 5000}}`)
	f.Add("clusterDomain: 'no'\nregisterWithTaints: [{key: a}]\nstaticPodURLHeader: {a.b: [c]}\nmemorySwap: null")
	f.Add(`qosReserved: {"<<": a}`)
	f.Fuzz(func(t *testing.T, text string) {
		fields, _, err := kubelet.ParseFields([]byte(text))
		if err != nil {
			return
		}
		again, unknown, err := kubelet.ParseFields(fields.YAML())
		if err != nil || len(unknown) > 0 || !maps.Equal(again, fields) {
			t.Fatalf("%#v is written as %q, which reads as %#v, %q, %v", fields, fields.YAML(), again, unknown, err)
		}
	})
}

// Removing a flag fails, or leaves all others as they were.
func FuzzFlags(f *testing.F) {
	f.Add(`--max-pods 5 --eviction-hard="memory.available<1Gi, nodefs.available<5%" -v=2 --anonymous-auth stray`)
	f.Add(`"--feature-gates=A=true,B=0 --vmodule=a=2 --reserved-memory=0:memory=1Gi;1: --register-with-taints=a:b"`)
	f.Add("--manifest-url-header=a:b \\\n--manifest-url-header a:c --config-dir=/etc -- --node-labels")
	f.Fuzz(func(t *testing.T, text string) {
		config, err := kubelet.Load(copyOf(t, files{host.KubeletConfig: head, extraArgs: flags(text)}))
		if err != nil {
			return
		}
		config.Findings()
		before := config.CommandLine
		name := before.Flags[len(before.Flags)-1].Name
		after, err := before.Without(name)
		if err != nil {
			return
		}
		want := slices.DeleteFunc(slices.Clone(before.Flags), func(flag kubelet.Flag) bool { return flag.Name == name })
		if !slices.EqualFunc(after.Flags, want, func(a, b kubelet.Flag) bool { return a.String() == b.String() }) {
			t.Fatalf("without --%s, %q gives %q", name, text, after.Flags)
		}
	})
}
