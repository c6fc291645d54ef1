package staticpod

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/redact"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/controlplane"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
)

// criPrefix is the time, the stream and the flag that the runtime puts before each line.
var criPrefix = regexp.MustCompile(`(?m)^\S+ (stdout|stderr) [FP] `)

// withLog adds the component's own error to a failure.
func (w *watch) withLog(err error, run cri.Container) error {
	main := w.pod.main()
	var secrets []string
	for _, arg := range controlplane.ParseArgs(slices.Concat(main.Command, main.Args)) {
		secrets = appendIfSecret(secrets, arg.Name, arg.Value)
	}
	for _, variable := range main.Env {
		secrets = appendIfSecret(secrets, variable.Name, variable.Value)
	}
	said := cri.LastErrors(criPrefix.ReplaceAllString(w.logTail(run.LogPath), ""), secrets...)
	if said == "" {
		return err
	}
	return fmt.Errorf("%w. It says:\n%s", err, said)
}

func appendIfSecret(secrets []string, name, value string) []string {
	if redact.Value(name, value) == value {
		return secrets
	}
	return append(secrets, value)
}

// logTail returns nothing for a log that cannot be read: the failure stands without it.
func (w *watch) logTail(path string) string {
	const most = 256 << 10
	local, err := w.Host.Resolve(path)
	if err != nil {
		return ""
	}
	file, err := os.Open(local)
	if err != nil {
		return ""
	}
	defer file.Close()
	_, shorter := file.Seek(-most, io.SeekEnd)
	tail, _ := io.ReadAll(io.LimitReader(file, most))
	if shorter != nil {
		return string(tail)
	}
	_, whole, _ := strings.Cut(string(tail), "\n")
	return whole
}
