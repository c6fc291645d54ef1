package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/bootstrap"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/change"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/base/diag"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/vsphere/vcsim"
	"github.com/kubeadm-vsphere/kubeadm-vsphere/phases"
)

const demoCluster = `apiVersion: kubeadm-vsphere.dev/v1alpha1
kind: Cluster
name: prod
kubernetesVersion: v1.34.3
vcenters:
  - server: %s
    thumbprint: %s
    credentialsFile: credentials.yaml
    folders: [%s]
controlPlane: {endpoint: "192.0.2.100:6443", kubeVIP: true}
pools:
  - {name: control-plane, role: control-plane, vms: ["cp-*"]}
  - {name: workers, vms: ["w-*"]}
network: {nodeSubnets: [192.0.2.0/24]}
zones: {regionCategory: k8s-region, zoneCategory: k8s-zone}
csi: {clusterID: prod-demo, storageClasses: [{name: standard, default: true}]}
`

// demo is one run against the simulated vCenter.
type demo struct {
	*app
	out     io.Writer
	dir     string
	keep    bool
	vcenter *vcsim.Server
	plan    *bootstrap.Plan
}

type demoResult struct {
	Server     string   `json:"server"`
	Thumbprint string   `json:"thumbprint"`
	Dir        string   `json:"dir"`
	Files      []string `json:"files"`
}

func (a *app) demoCommand() *cobra.Command {
	var serve bool
	var dir string
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Discover, check, render and plan against a simulated vCenter",
		Long: `Starts a simulated vCenter on loopback, and runs the real discover, check, render
and plan against it. It needs no network and no account, and without --dir leaves
nothing behind.

--serve then keeps the vCenter up until Ctrl-C, so that the other commands can be tried.`,
		Example: `  kubeadm-vsphere demo
  kubeadm-vsphere demo --serve --dir playground`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			d := &demo{app: a, out: a.prose(), dir: dir, keep: dir != ""}
			return d.run(cmd.Context(), serve)
		},
	}
	cmd.Flags().BoolVar(&serve, "serve", false, "keep the simulated vCenter up until Ctrl-C")
	cmd.Flags().StringVar(&dir, "dir", "", "work in this new or empty `folder`, and keep it")
	_ = cmd.MarkFlagDirname("dir")
	return cmd
}

func (d *demo) run(ctx context.Context, serve bool) (err error) {
	if d.flags.dryRun {
		return diag.Inputf("the demo has no dry run; without --dir it leaves nothing behind")
	}
	if err := d.chooseFolder(); err != nil {
		return err
	}
	if !d.keep {
		defer func() { _ = os.RemoveAll(d.dir) }()
	}
	if d.vcenter, err = vcsim.Start(vcsim.Demo()); err != nil {
		return err
	}
	defer d.vcenter.Close()

	if err := d.tour(ctx); err != nil {
		return err
	}
	files, err := d.showBundle()
	if err != nil {
		return err
	}
	if err := d.showPlan(ctx); err != nil {
		return err
	}
	d.showNextSteps(serve)
	err = report(d.app, nil, &demoResult{d.vcenter.Address(), d.vcenter.Thumbprint(), d.dir, files}, nil, nil)
	if err == nil && serve {
		<-ctx.Done()
	}
	return err
}

func (d *demo) chooseFolder() (err error) {
	if !d.keep {
		d.dir, err = os.MkdirTemp("", "kubeadm-vsphere-demo-")
		return err
	}
	if entries, err := os.ReadDir(d.dir); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return diag.Problems{{File: d.dir, Message: "is not an empty folder", Fix: "give --dir a new name"}}
	}
	d.dir, err = filepath.Abs(d.dir)
	return err
}

func (d *demo) say(format string, args ...any) { _, _ = fmt.Fprintf(d.out, format+"\n", args...) }

// tour runs the workflows of three commands, and prints what those do.
func (d *demo) tour(ctx context.Context) error {
	config, gate := filepath.Join(d.dir, "cluster.yaml"), &change.Gate{}
	cluster := fmt.Sprintf(demoCluster, d.vcenter.Address(), d.vcenter.Thumbprint(), vcsim.DemoFolder)
	err := errors.Join(
		gate.WriteFile(config, []byte(cluster), 0o644),
		gate.WriteSecret(filepath.Join(d.dir, "credentials.yaml"), fmt.Appendf(nil, "user: %s\npassword: %s\n", vcsim.User, vcsim.Password)),
	)
	if err != nil {
		return err
	}
	d.say("A simulated vCenter runs at %s. Each of its six nodes has two NICs, with the storage", d.vcenter.Address())
	d.say("network first, and another folder holds a second VM called w-1.\n\n$ cat cluster.yaml\n%s", cluster)

	options := phases.Options{Config: config}
	discover, check := &phases.DiscoverRun{Options: options}, &phases.CheckRun{Options: options}
	render := &phases.RenderRun{Options: options, Out: filepath.Join(d.dir, "bundle")}
	err = cmp.Or(phases.Discover().Run(ctx, discover, nil), phases.Check().Run(ctx, check, nil), phases.Render().Run(ctx, render, nil))
	if err != nil {
		return fmt.Errorf("the demo: %v", err) //nolint:errorlint // no fault of the user's input
	}
	d.plan = discover.Plan
	d.say("$ kubeadm-vsphere discover")
	printNodes(d.out, discover.Plan)
	d.say("\n$ kubeadm-vsphere check")
	printChecked(d.out, check)
	// All three end with the same findings.
	d.say("")
	if err := printFindings(d.out, check.Findings); err != nil {
		return err
	}
	d.say("\n$ kubeadm-vsphere render")
	printRendered(d.out, render)
	d.say("")
	return nil
}

// showBundle reads back what was written, and returns the names of the files.
func (d *demo) showBundle() (names []string, err error) {
	written, err := phases.ReadBundle(filepath.Join(d.dir, "bundle"))
	if err != nil {
		return nil, err
	}
	tree := outline{}
	for name := range written {
		names = append(names, name)
		parts := strings.Split(name, "/")
		switch {
		case parts[0] == "addons":
			tree.add("addons/")
		case parts[0] == "nodes" && parts[1] != "cp-1":
			tree.add("nodes/", parts[1]+"/")
		case parts[0] == "nodes":
			tree.add("nodes/", parts[1]+"/", strings.Join(parts[2:], "/"))
		default:
			tree.add(name)
		}
	}
	slices.Sort(names)
	d.say("bundle/")
	tree.print(d.out, "")
	d.say("\n$ cat bundle/nodes/w-1/join.yaml\n%s", written["nodes/w-1/join.yaml"])
	return names, nil
}

func (d *demo) showNextSteps(serve bool) {
	switch {
	case serve:
		d.say(`The vCenter stays up until Ctrl-C. In another terminal, try:

  %s
  kubeadm-vsphere discover -o tree
  kubeadm-vsphere render --diff
  kubeadm-vsphere plan --objects objects.yaml
  kubeadm-vsphere secrets
  VSPHERE_SERVER=%s VSPHERE_THUMBPRINT=%s \
    kubeadm-vsphere config init --folder %s   # the login is in credentials.yaml

Take the network line out of cluster.yaml, and see what check says.`,
			change.Command{Name: "cd", Args: []string{d.dir}}, d.vcenter.Address(), d.vcenter.Thumbprint(), vcsim.DemoFolder)
		if !d.keep {
			d.say("That folder is removed at the end; --dir keeps one.")
		}
	case d.keep:
		d.say("The files are in %s. The vCenter is gone; `kubeadm-vsphere demo --serve` keeps one up.", d.dir)
	default:
		d.say("Nothing was left behind. To look around and try other commands, run `kubeadm-vsphere demo --serve`.")
	}
}
