//go:build realbin

package etcd

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testport"
)

func TestHealthOfARealEtcd(t *testing.T) {
	url := "http://" + testport.Reserve(t).String()
	server := exec.CommandContext(t.Context(), testbin.Tool(t, "bin", "etcd"), "--name=cp-1", "--data-dir="+t.TempDir(),
		"--unsafe-no-fsync", "--quota-backend-bytes=100000",
		"--listen-client-urls="+url, "--advertise-client-urls="+url, "--listen-peer-urls=http://127.0.0.1:0")
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() }) // the test's context has killed it
	program := testbin.Tool(t, "bin", "etcdctl")
	run := Etcdctl(func(ctx context.Context, args ...string) ([]byte, error) {
		return exec.CommandContext(ctx, program, append([]string{"--endpoints=" + url, "--write-out=json"}, args...)...).Output()
	})
	err := wait.For(t.Context(), func(ctx context.Context) error {
		_, err := run(ctx, "member", "add", "cp-2", "--learner", "--peer-urls=http://"+testport.Reserve(t).String())
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	named := func(name string) Member {
		members, err := run.Health(t.Context())
		i := slices.IndexFunc(members, func(m Member) bool { return m.Name == name })
		if err != nil || len(members) != 2 || i < 0 {
			t.Fatalf("got %+v, %v", members, err)
		}
		return members[i]
	}
	if running, unstarted := named("cp-1"), named(""); !running.Healthy || unstarted.Healthy || !unstarted.IsLearner {
		t.Errorf("got %+v and %+v", running, unstarted)
	}

	if _, err := run(t.Context(), "put", "large", strings.Repeat("x", 100_000)); err == nil {
		t.Fatal("the quota has let a value of its own size in")
	}
	if full := named("cp-1"); full.Healthy || !strings.Contains(full.Fault, "NOSPACE") {
		t.Errorf("got %+v", full)
	}
}
