// Package access gives a person an administrator's kubeconfig that expires.
package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"math"
	"net/http"
	"os"
	"os/user"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/wait"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/cluster/kube"
)

const (
	// adminGroup is also the name of its ClusterRoleBinding. The API server signs nothing for system:masters.
	adminGroup = "kubeadm:cluster-admins"
	// The API server takes no lifetime outside these.
	minTTL = 10 * time.Minute
	maxTTL = math.MaxInt32 * time.Second
	// backdating is how early the controller manager lets a certificate begin.
	backdating = 5 * time.Minute
	signLimit  = time.Minute
)

// CheckTTL refuses a lifetime that no cluster gives.
func CheckTTL(ttl time.Duration) error {
	if ttl < minTTL || ttl > maxTTL {
		return diag.Problems{{Field: "--ttl", Message: ttl.String() + " is no lifetime that Kubernetes signs", Fix: "use 10m to 8760h"}}
	}
	return nil
}

// UserName tells the audit log who asked. Its prefix keeps it from being anybody else's name.
func UserName() string {
	login := os.Getenv("SUDO_USER")
	if current, err := user.Current(); err == nil && login == "" {
		login = current.Username
	}
	machine, _ := os.Hostname() // only shown to people
	return "kubeadm-vsphere:" + cmp.Or(login, "unknown") + "@" + cmp.Or(machine, "unknown")
}

// Request is what to issue.
type Request struct {
	Cluster, User string
	TTL           time.Duration
}

// Issued is a kubeconfig that the API server has been seen to accept as an administrator's.
type Issued struct {
	// Kubeconfig holds the private key.
	Kubeconfig []byte
	Expires    time.Time
	Findings   bootstrap.Findings
}

// Issue makes a key here, and has the cluster sign it. A dry run returns nothing.
func Issue(ctx context.Context, client *kube.Client, gate *change.Gate, request Request) (Issued, error) {
	if err := checkBinding(ctx, client); err != nil {
		return Issued{}, err
	}
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return Issued{}, err
	}
	var signed []byte
	err = gate.Do(fmt.Sprintf("issue a certificate for %s in the group %s", request.User, adminGroup), func() (err error) {
		signed, err = sign(ctx, client, key, request)
		return err
	})
	if err != nil || gate.DryRun {
		return Issued{}, err
	}
	certificates, err := certutil.ParseCertsPEM(signed)
	if err != nil {
		return Issued{}, fmt.Errorf("the cluster's signer has given no certificate: %w", err)
	}

	config := rest.AnonymousClientConfig(client.Config)
	config.CertData, config.KeyData = signed, key
	if err := prove(ctx, config); err != nil {
		return Issued{}, diag.WithFix(fmt.Errorf("the new certificate does not make an administrator at %s: %w", config.Host, err),
			"see that no proxy ends TLS before the API server, and that "+adminGroup+" is bound to the role cluster-admin")
	}
	issued := Issued{Expires: certificates[0].NotAfter.UTC()}
	// Both ends are by the signer's clock.
	if lifetime := issued.Expires.Sub(certificates[0].NotBefore); lifetime < request.TTL-time.Minute || lifetime > request.TTL+2*backdating {
		issued.Findings = append(issued.Findings, checks.KubeconfigLifetime.Finding("--ttl",
			fmt.Sprintf("asks for %s, but the signer has made the certificate valid for %s, until %s",
				request.TTL, lifetime, issued.Expires.Format("2006-01-02 15:04 MST")),
			"see the controller manager's --cluster-signing-duration, and when the cluster's CA expires"))
	}
	issued.Kubeconfig, err = write(config, request)
	return issued, err
}

func checkBinding(ctx context.Context, client *kube.Client) error {
	binding, err := client.RbacV1().ClusterRoleBindings().Get(ctx, adminGroup, metav1.GetOptions{})
	if kube.IgnoreNotFound(err) != nil {
		return fmt.Errorf("read ClusterRoleBinding %s: %w", adminGroup, err)
	}
	isGroup := func(subject rbacv1.Subject) bool {
		return subject.Kind == rbacv1.GroupKind && subject.Name == adminGroup
	}
	if err == nil && slices.ContainsFunc(binding.Subjects, isGroup) {
		return nil
	}
	return diag.WithFix(fmt.Errorf("no ClusterRoleBinding %s gives that group rights, so a certificate for it would have none", adminGroup),
		fmt.Sprintf("on a control plane, run `kubectl create clusterrolebinding %[1]s --clusterrole cluster-admin --group %[1]s`", adminGroup))
}

// sign makes, approves and deletes a CertificateSigningRequest.
func sign(ctx context.Context, client *kube.Client, key []byte, request Request) (signed []byte, _ error) {
	private, err := keyutil.ParsePrivateKeyPEM(key)
	if err != nil {
		return nil, err
	}
	text, err := certutil.MakeCSR(private, &pkix.Name{CommonName: request.User, Organization: []string{adminGroup}}, nil, nil)
	if err != nil {
		return nil, err
	}
	requests, name := client.CertificatesV1().CertificateSigningRequests(), "kubeadm-vsphere-"+strings.ToLower(rand.Text())
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = requests.Delete(ctx, name, metav1.DeleteOptions{}) // it holds no secret, and Kubernetes collects it within a day
	}()
	created, err := requests.Create(ctx, &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: text, SignerName: certificatesv1.KubeAPIServerClientSignerName, ExpirationSeconds: new(int32(request.TTL.Seconds())),
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	created.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{
		Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue, Reason: "KubeadmVsphereKubeconfig",
	}}
	if _, err := requests.UpdateApproval(ctx, name, created, metav1.UpdateOptions{}); err != nil {
		return nil, err
	}

	waiting, cancel := wait.WithDefaultTimeout(ctx, signLimit)
	defer cancel()
	err = wait.For(waiting, func(ctx context.Context) error {
		current, err := requests.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		for _, condition := range current.Status.Conditions {
			if condition.Type == certificatesv1.CertificateFailed || condition.Type == certificatesv1.CertificateDenied {
				return wait.Permanent(fmt.Errorf("the signer refuses it: %s: %s", condition.Reason, condition.Message))
			}
		}
		signed = current.Status.Certificate
		if len(signed) == 0 {
			return diag.WithFix(errors.New("nothing has signed it"),
				"see that kube-controller-manager runs and has the CA's key; with an external CA, get the certificate from that")
		}
		return nil
	})
	return signed, err
}

func prove(ctx context.Context, config *rest.Config) error {
	client, err := kube.ForConfig(config)
	if err != nil {
		return err
	}
	review, err := client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"},
		},
	}, metav1.CreateOptions{})
	if err == nil && !review.Status.Allowed {
		return errors.New("it is not allowed everything")
	}
	return err
}

// write makes a kubeconfig that needs no other file.
func write(config *rest.Config, request Request) ([]byte, error) {
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, err
	}
	cluster := &clientcmdapi.Cluster{
		Server: config.Host, CertificateAuthorityData: config.CAData, TLSServerName: config.ServerName, InsecureSkipTLSVerify: config.Insecure,
	}
	if call, err := http.NewRequest(http.MethodGet, config.Host, nil); err == nil && config.Proxy != nil {
		if proxy, err := config.Proxy(call); err == nil && proxy != nil {
			cluster.ProxyURL = proxy.String()
		}
	}
	// These names differ between clusters, so that the files can be merged.
	login := "admin@" + request.Cluster
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{request.Cluster: cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{login: {ClientCertificateData: config.CertData, ClientKeyData: config.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{login: {Cluster: request.Cluster, AuthInfo: login}},
		CurrentContext: login,
	})
}
