package staticpod

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/cri"
)

// readBack holds the running process's own command line and environment against the manifest.
func (w *watch) readBack() error {
	main := w.pod.main()
	if len(main.Command) == 0 || path.Base(main.Command[0]) != w.pod.Name {
		return nil // the image or a wrapper decides what the process gets
	}
	words, err := w.readProcess("cmdline")
	if err != nil {
		return err
	}
	for _, word := range slices.Concat(main.Command[1:], main.Args) {
		if name, _, _ := strings.Cut(word, "="); !slices.Contains(words, word) && !isExpanded(word) {
			return fmt.Errorf("the running %s does not have %s as its manifest has it", w.pod.Name, name)
		}
	}
	variables, err := w.readProcess("environ")
	if err != nil {
		return err
	}
	for _, variable := range main.Env {
		if variable.ValueFrom == nil && !slices.Contains(variables, variable.Name+"="+variable.Value) && !isExpanded(variable.Value) {
			return fmt.Errorf("the running %s does not have the variable %s as its manifest has it", w.pod.Name, variable.Name)
		}
	}
	return nil
}

// isExpanded reports whether the kubelet may replace a part of a text.
func isExpanded(text string) bool { return strings.Contains(text, "$") }

func (w *watch) readProcess(file string) ([]string, error) {
	content, err := w.Host.ReadFile(fmt.Sprintf("/proc/%d/%s", w.running.PID, file))
	if err != nil {
		return nil, diag.WithFix(fmt.Errorf("the settings of %s cannot be read back: %w", w.pod.Name, err),
			"run this on the node itself, and not in a container")
	}
	return strings.Split(string(content), "\x00"), nil
}

// ReadInContainer returns a file as a running container of this node sees it.
func (t Trial) ReadInContainer(ctx context.Context, name cri.ContainerName, file string) ([]byte, error) {
	runs, err := t.runtime().Containers(ctx, name)
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(runs, func(run cri.Container) bool { return run.Running })
	if at < 0 {
		return nil, fmt.Errorf("%s does not run", name.Pod)
	}
	return t.Host.ReadFile(fmt.Sprintf("/proc/%d/root%s", runs[at].PID, file))
}
