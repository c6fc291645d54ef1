package lab

import (
	"archive/tar"
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/kubeadm-vsphere/kubeadm-vsphere/internal/testsupport/testbin"
)

// Busybox is an image for a scenario's own pods. With no command it sleeps.
const Busybox = "registry.lab.test/busybox:1"

// image is a container image of one layer. Apart from the sandbox's, which gets no mounts, an image holds only links
// into /lab: a pull takes milliseconds, and all nodes share one copy of each program in memory.
type image struct {
	entrypoint string
	env        []string
	links      map[string]string
	programs   map[string][]byte
}

// imageFor makes the image that a repository's last element and a tag stand for. Only Kubernetes' own images come in
// versions: every tag of etcd, CoreDNS and the cloud provider is the same program.
func imageFor(repository, tag string, busybox []byte) (image, error) {
	if upstream, found := upstreamImage(path.Base(repository)); found {
		return upstream, nil
	}
	switch name := path.Base(repository); name {
	case "pause", "busybox", "kube-vip": // the stand-in for kube-vip only runs; it holds no address
		return sandboxImage(busybox), nil
	case "driver", "syncer", "csi-provisioner", "csi-attacher", "csi-resizer", "csi-snapshotter", "csi-node-driver-registrar":
		return sandboxImage(busybox), nil // stand-ins that only run: they serve no socket and make no request
	case "livenessprobe":
		return livenessProbeImage(busybox), nil
	case "etcd":
		etcd := linkedImage(name, "/lab/tools/etcd")
		etcd.links["/usr/local/bin/etcdctl"] = "/lab/tools/etcdctl"
		etcd.links["/usr/local/bin/etcdutl"] = "/lab/tools/etcdutl"
		return etcd, nil
	case "coredns":
		return linkedImage(name, "/lab/tools/"+name), nil
	case "cloud-provider-vsphere":
		provider := linkedImage("vsphere-cloud-controller-manager", "/lab/provider")
		provider.env = []string{"STANDIN_RELEASE=" + tag}
		return provider, nil
	case "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy":
		if version := strings.TrimPrefix(tag, "v"); slices.Contains(testbin.Versions(), version) {
			return linkedImage(name, "/lab/kubernetes/"+version+"/bin/"+name), nil
		}
	}
	return image{}, fmt.Errorf("the lab has no image %s:%s", repository, tag)
}

func linkedImage(name, program string) image {
	const osRoot = "/lab/os"
	links := map[string]string{
		"/usr/local/bin/" + name: program,
		// conda-forge's programs need the ELF interpreter, and kube-proxy's helpers need their libraries.
		"/lib64":                    osRoot + "/usr/lib64",
		"/lib/x86_64-linux-gnu":     osRoot + "/usr/lib/x86_64-linux-gnu",
		"/usr/lib/x86_64-linux-gnu": osRoot + "/usr/lib/x86_64-linux-gnu",
	}
	if name == "kube-proxy" {
		for _, file := range []string{"/etc/protocols", "/usr/sbin/nft", "/usr/sbin/conntrack"} {
			links[file] = osRoot + file
		}
		for _, tool := range strings.Fields("iptables iptables-save iptables-restore ip6tables ip6tables-save ip6tables-restore") {
			links["/usr/sbin/"+tool] = osRoot + "/usr/sbin/xtables-nft-multi"
		}
	}
	return image{entrypoint: "/usr/local/bin/" + name, links: links}
}

func sandboxImage(busybox []byte) image {
	// kubeadm's health check before an upgrade runs `/pause -v`, which must succeed.
	const pause = "#!/bin/sh\n[ \"$1\" = -v ] && exit\ntrap exit TERM INT\nsleep 2147483647 &\nwait\n"
	links := map[string]string{}
	for _, applet := range strings.Fields("cat date echo false ip ls nc nslookup ping sh sleep true wget") {
		links["/bin/"+applet] = "busybox"
	}
	return image{entrypoint: "/pause", links: links, programs: map[string][]byte{"/bin/busybox": busybox, "/pause": []byte(pause)}}
}

// livenessProbeImage is a stand-in that answers the CSI pods' probes, and always with success.
func livenessProbeImage(busybox []byte) image {
	probe := sandboxImage(busybox)
	probe.entrypoint = "/livenessprobe"
	probe.programs[probe.entrypoint] = []byte("#!/bin/sh\nbusybox httpd -p 9808 -h /www && exec /pause\n")
	probe.programs["/www/healthz"] = []byte("ok\n")
	return probe
}

// layer is the image's content as a tar archive, the same bytes each time.
func (i image) layer() ([]byte, error) {
	headers := map[string]*tar.Header{}
	for name, target := range i.links {
		headers[name] = &tar.Header{Typeflag: tar.TypeSymlink, Linkname: target}
	}
	for name, content := range i.programs {
		headers[name] = &tar.Header{Typeflag: tar.TypeReg, Size: int64(len(content))}
	}
	for _, name := range slices.Collect(maps.Keys(headers)) {
		for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
			headers[dir] = &tar.Header{Typeflag: tar.TypeDir}
		}
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		header := headers[name]
		header.Name, header.Mode = strings.TrimPrefix(name, "/"), 0o755
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(i.programs[name]); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return layer.Bytes(), err
}
