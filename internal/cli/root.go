package cli

import "github.com/spf13/cobra"

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "kubeadm-vsphere",
		Short: "Configure, run and prove kubeadm clusters on vSphere",
		Long: `kubeadm-vsphere reads what vCenter knows, decides who each node is, and writes the
configuration of kubeadm, the kubelet, the cloud provider and the CSI driver so that
they all agree. It only reads vCenter, unless cluster.yaml has machines or fencing.

Edit cluster.yaml, read 'plan', run 'up'. The other commands are its parts.

Exit status: 0 fine; 1 a finding of severity error; 2 wrong usage or a wrong input
file; 3 could not finish.`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
		PersistentPreRunE: a.begin,
	}
	root.SetIn(a.In)
	root.SetOut(a.Out)
	if a.structured() {
		root.SetOut(a.Err) // help is no object
	}
	root.SetErr(a.Err)
	a.addCommonFlags(root)

	addGroup(root, "From a workstation, over SSH:",
		a.planCommand(),
		a.upCommand(),
		a.statusCommand(),
		a.kubeconfigCommand(),
		a.encryptionCommand(),
		a.certsCommand(),
		a.backupCommand(),
		a.restoreCommand(),
		a.replaceCommand(),
		a.downCommand(),
	)
	addGroup(root, "Before the cluster exists:",
		a.demoCommand(),
		a.configCommand(),
		a.discoverCommand(),
		a.checkCommand(),
		a.renderCommand(),
		a.imagesCommand(),
		a.secretsCommand(),
	)
	addGroup(root, "On a node:",
		a.hostCommand(),
		a.prepareCommand(),
		a.initCommand(),
		a.joinCommand(),
		a.tokenCommand(),
	)
	addGroup(root, "For a running cluster:",
		a.applyCommand(),
		a.kubeletCommand(),
		a.controlPlaneCommand(),
		a.upgradeCommand(),
		a.doctorCommand(),
		a.recoverCommand(),
		a.removeCommand(),
		a.resetCommand(),
		a.migrateCommand(),
	)
	root.AddCommand(a.versionCommand(), a.manCommand())
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

// onlyHelps is the annotation of a command that does nothing itself.
const onlyHelps = "only-helps"

// parentCommand holds subcommands, and refuses a word that is none of them.
func parentCommand(use, short string, children ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs, Annotations: map[string]string{onlyHelps: "true"},
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	parent.AddCommand(children...)
	return parent
}
