package kube

import (
	"fmt"
	"maps"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// File is a file that a container mounts from a ConfigMap or a Secret. Its data may hold a password.
type File struct {
	Kind                 Kind
	Namespace, Name, Key string
	Data                 []byte
}

// String says where the file comes from, and nothing of what it holds.
func (f File) String() string {
	return fmt.Sprintf("%s %s/%s, key %s", f.Kind, f.Namespace, f.Name, f.Key)
}

// Config returns an addon's configuration file.
func (s *Snapshot) Config(addon *Addon) (File, error) {
	if addon.ConfigPath == "" {
		return File{}, fmt.Errorf("%s has no --cloud-config flag", addon)
	}
	return s.File(addon, addon.ConfigPath)
}

// File returns the file at a path in an addon's container, such as its CA file.
func (s *Snapshot) File(addon *Addon, name string) (File, error) {
	sources, key := addon.mounted(name)
	err := fmt.Errorf("%s does not mount %s from a ConfigMap or Secret", addon, name)
	for _, source := range sources {
		file := File{Kind: source.kind, Namespace: source.namespace, Name: source.name, Key: source.keyOf(key)}
		data, readErr := s.data(source.objectName)
		if content, ok := data[file.Key]; ok {
			file.Data = content
			return file, nil
		}
		if err = readErr; err == nil {
			err = fmt.Errorf("key %s of %s %w", key, source.objectName, ErrNotFound)
		}
	}
	return File{}, err
}

// MountedSecret returns the Secret that an addon mounts as that folder, as for the provider's secretsDirectory.
func (s *Snapshot) MountedSecret(addon *Addon, folder string) (*corev1.Secret, error) {
	sources, key := addon.mounted(folder)
	for _, source := range sources {
		if source.kind == Secrets && key == "." {
			return s.Secret(source.namespace, source.name)
		}
	}
	return nil, fmt.Errorf("a Secret that %s mounts at %s %w", addon, folder, ErrNotFound)
}

func (s *Snapshot) data(name objectName) (map[string][]byte, error) {
	if name.kind == Secrets {
		secret, err := s.Secret(name.namespace, name.name)
		if err != nil {
			return nil, err
		}
		return secret.Data, nil
	}
	configMap, err := s.ConfigMap(name.namespace, name.name)
	if err != nil {
		return nil, err
	}
	data := map[string][]byte{}
	maps.Copy(data, configMap.BinaryData)
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	return data, nil
}

// source is a ConfigMap or Secret behind a volume.
type source struct {
	objectName
	items []corev1.KeyToPath
}

// keyOf returns the key that appears at a path in the volume.
func (s source) keyOf(name string) string {
	for _, item := range s.items {
		if path.Clean(item.Path) == name {
			return item.Key
		}
	}
	if len(s.items) > 0 {
		return ""
	}
	return name
}

// mounted finds the innermost mount that covers a path, and returns its sources and the path within the volume.
func (a *Addon) mounted(name string) (sources []source, within string) {
	longest := -1
	for _, mount := range a.Container.VolumeMounts {
		at := strings.TrimSuffix(path.Clean(mount.MountPath), "/")
		rest, ok := strings.CutPrefix(path.Clean(name)+"/", at+"/")
		if !ok || len(at) <= longest {
			continue
		}
		longest, sources, within = len(at), a.sources(mount.Name), path.Join(".", mount.SubPath, rest)
	}
	return sources, within
}

func (a *Addon) sources(volumeName string) []source {
	var sources []source
	add := func(kind Kind, name string, items []corev1.KeyToPath) {
		sources = append(sources, source{objectName{kind, a.Namespace, name}, items})
	}
	for _, volume := range a.Pod.Volumes {
		switch {
		case volume.Name != volumeName:
		case volume.ConfigMap != nil:
			add(ConfigMaps, volume.ConfigMap.Name, volume.ConfigMap.Items)
		case volume.Secret != nil:
			add(Secrets, volume.Secret.SecretName, volume.Secret.Items)
		case volume.Projected != nil:
			for _, projection := range volume.Projected.Sources {
				if projection.ConfigMap != nil {
					add(ConfigMaps, projection.ConfigMap.Name, projection.ConfigMap.Items)
				} else if projection.Secret != nil {
					add(Secrets, projection.Secret.Name, projection.Secret.Items)
				}
			}
		}
	}
	return sources
}

// uses lists the ConfigMaps and Secrets that the addon's container mounts.
func (a *Addon) uses() []objectName {
	var names []objectName
	for _, mount := range a.Container.VolumeMounts {
		for _, source := range a.sources(mount.Name) {
			names = append(names, source.objectName)
		}
	}
	return names
}
