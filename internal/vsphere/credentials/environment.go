package credentials

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
)

// VCenterFromEnvironment returns the vCenter that VSPHERE_SERVER or GOVC_URL names, for commands
// that have no cluster.yaml. Its Server is empty if neither is set. Of VSPHERE_THUMBPRINT,
// GOVC_TLS_CA_CERTS and GOVC_INSECURE the first that is set gives the trust; CAFile is absolute.
func VCenterFromEnvironment() (bootstrap.VCenter, error) {
	var vcenter bootstrap.VCenter
	var problems diag.Problems
	reject := func(variable, message, fix string) {
		problems = append(problems, diag.Problem{Field: variable, Message: message, Fix: fix})
	}

	if variable, value := firstSet("VSPHERE_SERVER", "GOVC_URL"); variable != "" {
		host, port, err := bootstrap.ParseServer(value)
		if err != nil {
			reject(variable, err.Error(), "write it like vc.example.com, vc.example.com:8443 or https://vc.example.com/sdk")
		}
		vcenter.Server, vcenter.Port = host, cmp.Or(port, defaultPort)
	}

	var err error
	switch variable, value := firstSet("VSPHERE_THUMBPRINT", "GOVC_TLS_CA_CERTS", "GOVC_INSECURE"); variable {
	case "VSPHERE_THUMBPRINT":
		if vcenter.Thumbprint, err = bootstrap.ParseThumbprint(value); err != nil {
			reject(variable, err.Error(), "unset it, and the next run shows the certificate's")
		}
	case "GOVC_TLS_CA_CERTS":
		if len(filepath.SplitList(value)) > 1 {
			reject(variable, "lists several files, and caFile takes one", "join them into one file")
		} else if vcenter.CAFile, err = filepath.Abs(value); err != nil {
			return bootstrap.VCenter{}, err
		}
	case "GOVC_INSECURE":
		if vcenter.Insecure, err = strconv.ParseBool(value); err != nil {
			reject(variable, "is neither true nor false", "set it to 1, or unset it")
		}
	}
	if len(problems) > 0 {
		return bootstrap.VCenter{}, problems
	}
	return vcenter, nil
}

func firstSet(variables ...string) (variable, value string) {
	for _, variable := range variables {
		if value := os.Getenv(variable); value != "" {
			return variable, value
		}
	}
	return "", ""
}

func fromEnvironment(vcenter bootstrap.VCenter) bootstrap.Account {
	user := cmp.Or(os.Getenv("VSPHERE_USER"), os.Getenv("VSPHERE_USERNAME"), os.Getenv("GOVC_USERNAME"))
	password := cmp.Or(os.Getenv("VSPHERE_PASSWORD"), os.Getenv("GOVC_PASSWORD"))

	// govc also takes a login inside its URL. That one is for that host and port only.
	address := os.Getenv("GOVC_URL")
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	host, port, _ := bootstrap.ParseServer(address)
	sameServer := host != "" && strings.EqualFold(host, vcenter.Server) && cmp.Or(port, defaultPort) == vcenter.Port
	if parsed, err := url.Parse(address); err == nil && sameServer {
		inURL, _ := parsed.User.Password()
		user, password = cmp.Or(user, parsed.User.Username()), cmp.Or(password, inURL)
	}
	return bootstrap.Account{User: user, Password: bootstrap.Secret(password)}
}
