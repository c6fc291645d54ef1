// Command etcdctl is the real etcd client, which kubeadm's etcd image holds beside the server.
package main

import "go.etcd.io/etcd/etcdctl/v3/ctlv3"

func main() {
	ctlv3.MustStart()
}
