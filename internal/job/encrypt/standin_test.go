package encrypt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/term"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/encryption"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host/hosttest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/staticpod/staticpodtest"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/apistandin"
)

const (
	flag      = "--encryption-provider-config=/etc/kubernetes/pki/encryption-config.yaml"
	apiServer = `{apiVersion: v1, kind: Pod, metadata: {name: kube-apiserver, namespace: kube-system, labels: {component: kube-apiserver}},
  spec: {containers: [{name: kube-apiserver, image: "example.com/kube-apiserver:v1.34.3", command: [kube-apiserver, %s]}]}}`
	objects = `{apiVersion: v1, kind: ConfigMap, metadata: {name: kubeadm-config, namespace: kube-system},
  data: {ClusterConfiguration: "{apiVersion: kubeadm.k8s.io/v1beta4, apiServer: {extraArgs: [{name: v, value: '2'}]}}"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: kubeadm-certs, namespace: kube-system}}
---
{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: default}}`
)

var (
	plain = encryption.Key{Name: encryption.Identity}
	one   = encryption.Generate(encryption.Identity)
	two   = encryption.Generate(one.Name)
	three = encryption.Generate(two.Name)
)

// cluster is stand-ins for control planes, their kubelets' mirror pods, the API server and etcd.
type cluster struct {
	t        *testing.T
	server   *apistandin.Server
	client   *kube.Client
	names    []string
	hosts    map[string]*host.Host
	runtimes map[string]*staticpodtest.Runtime

	mu sync.Mutex
	// etcd holds each Secret's key, by its name. A patch gives it the first control plane's first key, unless denied is set.
	etcd   map[string]encryption.Name
	denied bool
}

// newCluster has a control plane for each list of keys, as kubeadm leaves one: with no annotation.
func newCluster(t *testing.T, keys ...encryption.Keys) *cluster {
	c := &cluster{t: t, server: apistandin.Start(t, objects), hosts: map[string]*host.Host{}, runtimes: map[string]*staticpodtest.Runtime{}}
	c.etcd = map[string]encryption.Name{"a": keys[len(keys)-1][0].Name}
	for i, own := range keys {
		name, arg := fmt.Sprint("cp-", i+1), flag
		h, machine := hosttest.New(t, map[string]string{"/usr/bin/kubeadm-vsphere": ""})
		machine.Programs["systemctl"] = func([]string) (string, error) { return "", nil }
		machine.Programs["kubeadm-vsphere"] = func([]string) (string, error) { return "control-plane rollback", nil }
		if slices.Equal(own, encryption.Keys{plain}) {
			arg = "--v=2"
		} else {
			c.must(own.Write(h))
		}
		hosttest.Write(t, h, map[string]string{host.APIServerManifest: fmt.Sprintf(apiServer, arg)})
		c.names, c.hosts[name], c.runtimes[name] = append(c.names, name), h, staticpodtest.New(t, h)
		c.addNode(name)
	}
	var err error
	c.client, err = kube.ForConfig(c.server.Config)
	c.must(err)
	c.server.Intercept(c.intercept)
	return c
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) addNode(name string) {
	c.server.Put(c.t, `{apiVersion: v1, kind: Node, metadata: {name: `+name+`, labels: {node-role.kubernetes.io/control-plane: ""}}}`)
}

func (c *cluster) intercept(r *http.Request) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case strings.HasSuffix(r.URL.Path, "/pods"):
		return c.mirror()
	case r.Method != http.MethodPatch || !strings.Contains(r.URL.Path, "/secrets/"):
	case c.denied:
		return errors.New("the webhook says no")
	default:
		c.etcd[path.Base(r.URL.Path)] = c.keys("cp-1")[0]
	}
	return nil
}

func (c *cluster) mirror() error {
	for name, h := range c.hosts {
		manifest, err := encryption.ReadAPIServer(h)
		if err != nil {
			return err
		}
		pod := manifest.Pod
		pod.Name, pod.Spec.NodeName = "kube-apiserver-"+name, name
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, corev1.MirrorPodAnnotationKey, "hash")
		text, _ := json.Marshal(pod)
		c.server.Put(c.t, string(text))
	}
	return nil
}

func (c *cluster) keys(node string) []encryption.Name {
	return encryption.ReadState(c.hosts[node]).Keys
}

func (c *cluster) stored(context.Context) ([]storedSecret, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return lists.Map(slices.Sorted(maps.Keys(c.etcd)), func(name string) storedSecret {
		return storedSecret{types.NamespacedName{Namespace: "default", Name: name}, c.etcd[name]}
	}), nil
}

func (c *cluster) kubeadmConfig() string {
	configMap, _, err := c.client.GetConfigMap(c.t.Context(), "kube-system", "kubeadm-config")
	c.must(err)
	return configMap.Data["ClusterConfiguration"]
}

func (c *cluster) flagged() bool {
	return strings.Contains(c.kubeadmConfig(), "encryption-config.yaml")
}

func (c *cluster) plan(goal Goal) Plan {
	c.t.Helper()
	members := lists.Map(c.names, func(name string) Member { return Member{name, *encryption.ReadState(c.hosts[name])} })
	plan, findings := Decide(members, goal, c.flagged())
	c.must(findings.Err())
	return plan
}

// take does what the step's command does.
func (c *cluster) take(step Step) error {
	ctx := c.t.Context()
	node, err := Open(staticpod.Trial{
		Host: c.hosts[step.Node], Node: step.Node, Progress: term.NewProgress(nil), Runtime: c.runtimes[step.Node], Settle: time.Nanosecond,
	}, c.client)
	if err != nil {
		return err
	}
	node.stored = c.stored
	switch step.Action {
	case UseKey:
		return node.UseKey(ctx)
	case RetireKey:
		return node.RetireKey(ctx)
	case Rewrite:
		_, err := node.Rewrite(ctx)
		return err
	}
	var from encryption.Keys
	if step.From != "" {
		from, err = encryption.Read(c.hosts[step.From])
		c.must(err)
	}
	return node.AddKey(ctx, from)
}

// unreadable says which API server could not read what is stored, or what another writes.
func (c *cluster) unreadable() error {
	needed := slices.Collect(maps.Values(c.etcd))
	for _, name := range c.names {
		needed = append(needed, c.keys(name)[0])
	}
	for _, name := range c.names {
		for _, key := range needed {
			if !slices.Contains(c.keys(name), key) {
				return fmt.Errorf("%s lacks %s", name, key)
			}
		}
	}
	return nil
}
