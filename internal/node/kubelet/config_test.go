package kubelet_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/host"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/node/kubelet/kubelettest"
)

func TestAFlagBeatsDropInsWhichBeatTheFile(t *testing.T) {
	setting := load(t, files{
		host.KubeletConfig: head + "maxPods: 1",
		host.PoolDropIn:    head + "maxPods: 2",
		host.LocalDropIn:   head + "maxPods: 3",
		extraArgs:          flags("--max_pods 4"),
	}).Settings["maxPods"]

	got := setting.Value.String() + " " + setting.Source
	for _, hidden := range setting.Hides {
		got += ", " + hidden.Value.String() + " " + filepath.Base(hidden.Source)
	}
	if want := "4 /etc/default/kubelet, 3 90-local.conf, 2 50-pool.conf, 1 config.yaml"; got != want {
		t.Errorf("maxPods is %s, want %s", got, want)
	}
}

func TestSettingsCombineAsInTheKubelet(t *testing.T) {
	const memory, disk = "evictionHard.memory.available", "evictionHard.nodefs.available"
	for name, c := range map[string]struct {
		file, dropIn, flags string
		want                kubelet.Fields
	}{
		"a zero in the file is the default": {
			file: "syncFrequency: 0s\nmaxPods: 0", want: kubelet.Fields{"syncFrequency": `"1m0s"`, "maxPods": "110"},
		},
		"a zero behind a pointer counts": {
			file: "registryPullQPS: 0\nfailSwapOn: false", want: kubelet.Fields{"registryPullQPS": "0", "failSwapOn": "false"},
		},
		"durations have one spelling": {dropIn: "syncFrequency: 90s", want: kubelet.Fields{"syncFrequency": `"1m30s"`}},
		"null gives the kubelet's default": {
			file: "cgroupDriver: systemd", dropIn: "cgroupDriver: null", want: kubelet.Fields{"cgroupDriver": `"cgroupfs"`},
		},
		"a file's thresholds are all": {file: "evictionHard: {memory.available: 1Gi}", want: kubelet.Fields{memory: `"1Gi"`, disk: ""}},
		"unless the defaults are merged": {
			file: "mergeDefaultEvictionSettings: true\nevictionHard: {memory.available: 1Gi}", want: kubelet.Fields{disk: `"10%"`},
		},
		"a drop-in merges into a map": {
			dropIn: "evictionHard: {memory.available: 1Gi}", want: kubelet.Fields{memory: `"1Gi"`, disk: `"10%"`},
		},
		"null leaves no thresholds": {dropIn: "evictionHard: null", want: kubelet.Fields{memory: "null", disk: "null"}},
		"a flag replaces a map": {
			flags: "--eviction-hard=memory.available<1Gi", want: kubelet.Fields{memory: `"1Gi"`, disk: "null"},
		},
		"a flag merges into feature gates": {
			file:  "featureGates: {A: true, B: true}",
			flags: "--feature-gates=B=false",
			want:  kubelet.Fields{"featureGates.A": "true", "featureGates.B": "false"},
		},
		"a drop-in replaces a list": {
			file: "clusterDNS: [192.0.2.1]", dropIn: "clusterDNS: [192.0.2.2]", want: kubelet.Fields{"clusterDNS": `["192.0.2.2"]`},
		},
		"a repeated list flag adds up": {
			flags: "--cluster-dns=192.0.2.1 --cluster-dns=192.0.2.2", want: kubelet.Fields{"clusterDNS": `["192.0.2.1","192.0.2.2"]`},
		},
		"labels add up": {flags: "--node-labels=a=1 --node-labels=b=2", want: kubelet.Fields{"--node-labels": `"a=1,b=2"`}},
		"a switch takes no word": {
			flags: "--anonymous-auth -v 3",
			want:  kubelet.Fields{"authentication.anonymous.enabled": "true", "logging.verbosity": "3"},
		},
		"a path starts at the file":          {file: "staticPodPath: pods", want: kubelet.Fields{"staticPodPath": `"/var/lib/kubelet/pods"`}},
		"a default follows the file":         {file: "maxParallelImagePulls: 5", want: kubelet.Fields{"serializeImagePulls": "false"}},
		"a default does not follow drop-ins": {dropIn: "maxParallelImagePulls: 5", want: kubelet.Fields{"serializeImagePulls": "true"}},
		"without a file the server is open": {
			flags: "--config=", want: kubelet.Fields{"authorization.mode": `"AlwaysAllow"`, "readOnlyPort": "10255"},
		},
		"taints": {
			flags: "--register-with-taints=a=b:NoSchedule",
			want:  kubelet.Fields{"registerWithTaints": `[{"key":"a","value":"b","effect":"NoSchedule"}]`},
		},
		"reserved memory": {
			flags: "--reserved-memory=0:memory=1Gi",
			want:  kubelet.Fields{"reservedMemory": `[{"numaNode":0,"limits":{"memory":"1Gi"}}]`},
		},
	} {
		t.Run(name, func(t *testing.T) {
			config := load(t, files{host.KubeletConfig: head + c.file, host.PoolDropIn: head + c.dropIn, extraArgs: flags(c.flags)})
			for field, want := range c.want {
				if got := config.Get(field); got != want {
					t.Errorf("%s is %q, want %q", field, string(got), string(want))
				}
			}
		})
	}
}

func TestAKubeletBefore132MergesDropInsDifferently(t *testing.T) {
	recent := load(t, files{
		host.KubeletConfig: head + "maxPods: 150",
		host.PoolDropIn:    head + "maxPods: 200\npodsPerCore: 9",
		host.LocalDropIn:   head + "maxPods: null\npodsPerCore: null\nkubeAPIBurst: 0\nresolvConf: /etc/other",
	})
	older, err := recent.CommandLine.ForRelease(31).Config()
	must(t, err)
	for field, want := range map[string]string{
		"maxPods": "150 110", "podsPerCore": "unset unset", "kubeAPIBurst": "0 100", "resolvConf": "/etc/resolv.conf /etc/other",
	} {
		if got := older.Get(field).String() + " " + recent.Get(field).String(); got != want {
			t.Errorf("in 1.31 and later, %s is %s, want %s", field, got, want)
		}
	}
	expectFinding(t, older.Findings(), "kubelet-file-unread", "resolvConf in "+host.LocalDropIn)

	oldest, err := load(t, nil).CommandLine.ForRelease(29).Config()
	must(t, err)
	expectFinding(t, oldest.Findings(), "kubelet-cannot-start", "KUBELET_CONFIG_DROPIN_DIR_ALPHA=1")

	unknown := kubelet.Service{Host: copyOf(t, kubelettest.Files(files{host.PoolDropIn: head + "kubeAPIBurst: 0"}))}
	expectFinding(t, explain(t, unknown, "").Findings, "not-checked", "another value for kubeAPIBurst")
}

func TestDropInsAreReadFromFoldersWithinToo(t *testing.T) {
	if got := load(t, files{host.DropInDir + "/old/10.conf": head + "maxPods: 7"}).Get("maxPods"); got != "7" {
		t.Errorf("maxPods is %s, want 7", got)
	}
}

func TestWhatIsWrittenInVainIsReported(t *testing.T) {
	const unitDropIn = "/etc/systemd/system/kubelet.service.d/20.conf"
	const hidden, unread = "kubelet-setting-hidden", "kubelet-file-unread"
	const unused, cannotStart = "kubelet-config-dir-unused", "kubelet-cannot-start"
	for name, c := range map[string]struct {
		files       files
		check, says string
	}{
		"a drop-in over the file": {files{host.KubeletConfig: head + "maxPods: 1", host.PoolDropIn: head + "maxPods: 2"}, "", ""},
		"a flag that agrees":      {files{host.PoolDropIn: head + "maxPods: 2", extraArgs: flags("--max-pods=2")}, "", ""},
		"a flag that disagrees": {
			files{host.PoolDropIn: head + "maxPods: 2", extraArgs: flags("--max-pods=3")},
			hidden,
			"maxPods is 3 by --max-pods in /etc/default/kubelet, which hides 2",
		},
		"a flag given twice": {files{extraArgs: flags("--node-ip=192.0.2.1 --node-ip=192.0.2.2")}, hidden, "keep one of the two"},
		"a map under a flag": {
			files{host.PoolDropIn: head + "kubeReserved: {cpu: '1', pid: '9'}", extraArgs: flags("--kube-reserved=memory=1Gi")},
			hidden,
			"kubeReserved is replaced whole",
		},
		"an overridden variable": {
			files{unitDropIn: "[Service]\nEnvironment=KUBELET_EXTRA_ARGS=--max-pods=3", extraArgs: flags("")},
			hidden,
			"never gets --max-pods in " + unitDropIn,
		},
		"an unquoted flag": {
			files{unitDropIn: "[Service]\nEnvironment=KUBELET_EXTRA_ARGS=--v=2 --max-pods=3"},
			unread,
			"--max-pods outside any variable",
		},
		"a drop-in's lost header": {
			files{unitDropIn: "# more pods\nEnvironment=KUBELET_EXTRA_ARGS=--max-pods=3"},
			unread,
			"start the file with the line [Service]",
		},
		"the other family's file": {
			files{"/etc/sysconfig/kubelet": flags("--max-pods=3")}, unread, "/etc/sysconfig/kubelet is no EnvironmentFile",
		},
		"export":                 {files{extraArgs: "export " + flags("--max-pods=3")}, unread, "without export"},
		"an unused variable":     {files{extraArgs: "KUBELET_ARGS=--max-pods=3"}, unread, "ExecStart does not use"},
		"a .yaml drop-in":        {files{host.DropInDir + "/60.yaml": head}, unread, "names end in .conf"},
		"a misspelt field":       {files{host.PoolDropIn: head + "maxpods: 3"}, unread, "did you mean maxPods?"},
		"a flag's name as a key": {files{host.PoolDropIn: head + "event-qps: 3"}, unread, "the field is eventRecordQPS"},
		"a dotted key":           {files{host.PoolDropIn: head + "authorization.mode: Webhook"}, unread, "authorization: {mode: ...}"},
		"no --config-dir":        {files{host.KubeletFlagsEnv: ""}, unused, "never reads " + host.PoolDropIn},
		"a missing --config-dir": {files{host.KubeletFlagsEnv: "KUBELET_KUBEADM_ARGS=--config-dir=/none"}, unused, "does not exist"},
		"a comment after flags":  {files{extraArgs: flags("--v=2 # for now")}, cannotStart, `passes "#"`},
		"a flag's wrong value":   {files{extraArgs: flags("--max-pods=many")}, cannotStart, "--max-pods has a wrong value"},
		"a drop-in without kind": {files{host.PoolDropIn: "maxPods: 3"}, cannotStart, "lacks `apiVersion"},
		"a value's wrong type":   {files{host.PoolDropIn: head + "maxPods: many"}, cannotStart, "maxPods has a value of the wrong type"},
	} {
		t.Run(name, func(t *testing.T) { expectFinding(t, load(t, c.files).Findings(), c.check, c.says) })
	}
}

func TestALinkedDropInFolderIsNotRead(t *testing.T) {
	node := copyOf(t, kubelettest.Files(files{
		host.PoolDropIn: head + "maxPods: 7", host.KubeletFlagsEnv: "KUBELET_KUBEADM_ARGS=--config-dir=/link",
	}))
	must(t, os.Symlink(host.DropInDir, filepath.Join(node.Root, "link")))
	config, err := kubelet.Load(node)
	must(t, err)
	expectFinding(t, config.Findings(), "kubelet-config-dir-unused", "symbolic link")
	if got := config.Get("maxPods"); got != "110" {
		t.Errorf("maxPods is %s, want the default", got)
	}
}

func TestACopyWithoutAUnitIsReadWithKubeadms(t *testing.T) {
	config, err := kubelet.Load(copyOf(t, files{host.KubeletConfig: head, "/etc/sysconfig/kubelet": flags("--max-pods=7")}))
	must(t, err)
	expectFinding(t, config.Findings(), "not-checked", "is assumed")
	if got := config.Get("maxPods"); got != "7" {
		t.Errorf("maxPods is %s, want 7", got)
	}
}

func TestAUnitThatRunsAScriptIsNotGuessedAt(t *testing.T) {
	_, err := kubelet.Load(copyOf(t, files{kubelettest.UnitFile: "[Service]\nExecStart=/bin/sh -c '/usr/bin/kubelet --v=2'"}))
	expectError(t, err, "cannot tell the kubelet's flags")
}

func TestKubeadmsOwnValuesAreToldFromAPersons(t *testing.T) {
	for text, want := range map[string]bool{
		"cgroupDriver: systemd": true, "syncFrequency: 0s": true, "healthzPort: 10248": true, "authorization: {mode: Webhook}": true,
		"logging: {options: {json: {infoBufferSize: '0'}}}": true, "featureGates: {}": true,

		"cgroupDriver: cgroupfs": false, "maxPods: 200": false, "failSwapOn: false": false, "evictionHard: {}": false,
		"evictionHard: {memory.available: 100Mi}": false, "featureGates: {NodeSwap: false}": false,
	} {
		fields, _, err := kubelet.ParseFields([]byte(text))
		must(t, err)
		if name := fields.Names()[0]; kubelet.IsKubeadmDefault(name, fields[name]) != want {
			t.Errorf("that %s is kubeadm's default should be %t", text, want)
		}
	}
}
