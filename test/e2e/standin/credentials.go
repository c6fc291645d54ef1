package main

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	listers "k8s.io/client-go/listers/core/v1"
)

// secretSource returns the current content of a Secret.
type secretSource func(namespace, name string) (*corev1.Secret, error)

// watchSecrets lists and watches Secrets as the given upstream release does, and so needs the same rights.
func watchSecrets(ctx context.Context, client kubernetes.Interface, config *config, release release) (secretSource, error) {
	byNamespace := map[string]listers.SecretLister{}
	for _, e := range config.endpoints() {
		scope := e.SecretNamespace
		if release.watchesAllSecrets() {
			scope = metav1.NamespaceAll
		}
		factory := informers.NewSharedInformerFactoryWithOptions(client, 0, informers.WithNamespace(scope))
		byNamespace[e.SecretNamespace] = factory.Core().V1().Secrets().Lister()
		factory.Start(ctx.Done())
		factory.WaitForCacheSync(ctx.Done())
	}
	return func(namespace, name string) (*corev1.Secret, error) {
		return byNamespace[namespace].Secrets(namespace).Get(name)
	}, ctx.Err()
}

// accountFor finds a server's account among a Secret's keys: SERVER.username and SERVER.password,
// or server_ID, username_ID and password_ID. Any other key is an error.
func accountFor(server string, data map[string][]byte) (*url.Userinfo, error) {
	var user, password string
	for key, value := range data {
		switch {
		case key == server+".username":
			user = strings.TrimSuffix(string(value), "\n")
		case key == server+".password":
			password = strings.TrimSuffix(string(value), "\n")
		case strings.HasPrefix(key, "server_"):
			if id := strings.TrimPrefix(key, "server_"); string(value) == server {
				user, password = string(data["username_"+id]), string(data["password_"+id])
			}
		case strings.HasSuffix(key, ".username"), strings.HasSuffix(key, ".password"),
			strings.HasPrefix(key, "username_"), strings.HasPrefix(key, "password_"):
		default:
			return nil, fmt.Errorf("unknown secret key %q", key)
		}
	}
	if user == "" || password == "" {
		return nil, fmt.Errorf("credentials not found for server %s", server)
	}
	return url.UserPassword(user, password), nil
}
