// Command etcd is the real etcd server, built here because the packaged ones are older than kubeadm accepts.
package main

import (
	"os"

	"go.etcd.io/etcd/server/v3/etcdmain"
)

func main() {
	etcdmain.Main(os.Args)
}
