package crosscheck

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	kubeadm "k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/lists"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/release"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/checks"
)

const etcd = "etcd"

// givenFlags is what a program is given besides kubeadm's own flags.
type givenFlags struct {
	// field is the program's section of the ClusterConfiguration.
	field          string
	extra, patched []release.Flag
}

func (g givenFlags) all() []release.Flag { return slices.Concat(g.extra, g.patched) }

// controlPlaneFlags returns the flags by program.
func controlPlaneFlags(config kubeadm.ClusterConfiguration, files poolFiles) map[string]givenFlags {
	flags := map[string]givenFlags{
		release.APIServer:         {field: "apiServer", extra: flagsOf(config.APIServer.ExtraArgs)},
		release.ControllerManager: {field: "controllerManager", extra: flagsOf(config.ControllerManager.ExtraArgs)},
		release.Scheduler:         {field: "scheduler", extra: flagsOf(config.Scheduler.ExtraArgs)},
	}
	if config.Etcd.External == nil {
		flags[etcd] = givenFlags{field: "etcd.local", extra: flagsOf(cmp.Or(config.Etcd.Local, &kubeadm.LocalEtcd{}).ExtraArgs)}
	}
	for program, given := range flags {
		for _, name := range files.patchesOf(program) {
			given.patched = append(given.patched, flagsIn(patchedWords(program, name, files[name]))...)
		}
		flags[program] = given
	}
	return flags
}

func refusedFlags(minor int, flags map[string]givenFlags) bootstrap.Findings {
	var findings bootstrap.Findings
	for _, program := range release.ControlPlanePrograms() {
		given := flags[program]
		for _, refusal := range lists.Union(nil, release.RefusedFlags(minor, program, given.all()...)...) {
			var places []string
			if slices.Contains(release.RefusedFlags(minor, program, given.extra...), refusal) {
				places = append(places, given.field+".extraArgs of the ClusterConfiguration")
			}
			if slices.Contains(release.RefusedFlags(minor, program, given.patched...), refusal) {
				places = append(places, "a patch for the Pod "+program)
			}
			findings = append(findings, checks.RefusedFlag(checks.ControlPlaneFlagRemoved, refusal, program, places...))
		}
	}
	return findings
}

// The places of a JSON patch that hold words of the program's command line. kubeadm's pod has one container.
var (
	wordPath  = regexp.MustCompile(`^/spec/containers/0/(command|args)/[^/]+$`)
	wordsPath = regexp.MustCompile(`^/spec/containers/0/(command|args)$`)
)

// patchedWords lists the words that a patch file puts on a program's command line.
// The patch is not applied: it may address a word by its place in a pod that only kubeadm can make.
func patchedWords(program, name, text string) []string {
	if !isJSONPatch(name) {
		pod, _ := decode[corev1.Pod](text) // rendering has validated it
		return wordsOf(program, pod.Spec.Containers)
	}
	var words []string
	for _, operation := range additions(text) {
		// A value of another shape gives no words.
		switch value := string(operation.Value); {
		case wordPath.MatchString(operation.Path):
			word, _ := decode[string](value)
			words = append(words, word)
		case wordsPath.MatchString(operation.Path):
			list, _ := decode[[]string](value)
			if len(list) > 0 && strings.HasSuffix(operation.Path, "/command") && path.Base(list[0]) != program {
				return nil // another program is started in its place
			}
			words = append(words, list...)
		case operation.Path == "/spec/containers/0":
			container, _ := decode[corev1.Container](value)
			words = append(words, wordsOf(program, []corev1.Container{container})...)
		case operation.Path == "/spec/containers":
			containers, _ := decode[[]corev1.Container](value)
			words = append(words, wordsOf(program, containers)...)
		}
	}
	return words
}

// wordsOf returns the command line of the program's container, unless another program is started in its place.
func wordsOf(program string, containers []corev1.Container) []string {
	for _, container := range containers {
		if container.Name == program && (len(container.Command) == 0 || path.Base(container.Command[0]) == program) {
			return slices.Concat(container.Command, container.Args)
		}
	}
	return nil
}

// flagsIn reads the words --name=value, --name value and --name.
func flagsIn(words []string) []release.Flag {
	var flags []release.Flag
	for i, word := range words {
		text, isFlag := strings.CutPrefix(word, "--")
		if !isFlag || text == "" {
			continue
		}
		name, value, hasValue := strings.Cut(text, "=")
		if !hasValue && i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
			value = words[i+1]
		}
		flags = append(flags, release.Flag{Name: name, Value: value})
	}
	return flags
}
