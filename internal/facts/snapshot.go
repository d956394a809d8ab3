package facts

import (
	"context"
	"math"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
)

const defaultClassAnnotation = "storageclass.kubernetes.io/is-default-class"

// Snapshot is a Cluster made of objects from files or from lists.
type Snapshot struct {
	// Minor is the Kubernetes minor version; the newest unless set.
	Minor int
	// AllClasses says that every StorageClass has been added. Otherwise one that cannot be seen is
	// taken to wait for its first consumer.
	AllClasses bool

	namespaces   map[string]*corev1.Namespace
	claims       map[types.NamespacedName]*corev1.PersistentVolumeClaim
	classes      map[string]*storagev1.StorageClass
	defaultClass string
	volumes      map[string]*corev1.PersistentVolume
	drivers      map[string]*storagev1.CSIDriver
	quotas       map[string][]corev1.ResourceQuota
	nodes        []*corev1.Node
}

// NewSnapshot returns an empty snapshot.
func NewSnapshot() *Snapshot {
	return &Snapshot{
		Minor:      math.MaxInt,
		namespaces: map[string]*corev1.Namespace{},
		claims:     map[types.NamespacedName]*corev1.PersistentVolumeClaim{},
		classes:    map[string]*storagev1.StorageClass{},
		volumes:    map[string]*corev1.PersistentVolume{},
		drivers:    map[string]*storagev1.CSIDriver{},
		quotas:     map[string][]corev1.ResourceQuota{},
	}
}

// Add takes in an object of a kind that Cluster reports, in place of one with the same name.
func (s *Snapshot) Add(object runtime.Object) {
	switch o := object.(type) {
	case *corev1.Namespace:
		s.namespaces[o.Name] = o
	case *corev1.PersistentVolumeClaim:
		s.claims[types.NamespacedName{Namespace: o.Namespace, Name: o.Name}] = o
	case *corev1.PersistentVolume:
		s.volumes[o.Name] = o
	case *corev1.ResourceQuota:
		s.quotas[o.Namespace] = append(s.quotas[o.Namespace], *o)
	case *corev1.Node:
		s.nodes = append(s.nodes, o)
	case *storagev1.CSIDriver:
		s.drivers[o.Name] = o
	case *storagev1.StorageClass:
		s.classes[o.Name] = o
		if o.Annotations[defaultClassAnnotation] == "true" {
			s.defaultClass = o.Name
		}
	}
}

// Namespace implements Cluster.
func (s *Snapshot) Namespace(_ context.Context, name string) (*corev1.Namespace, error) {
	return s.namespaces[name], nil
}

// Claim implements Cluster. A claim that names no class gets the default one, as in the API server.
func (s *Snapshot) Claim(_ context.Context, namespace, name string) (*corev1.PersistentVolumeClaim, error) {
	claim := s.claims[types.NamespacedName{Namespace: namespace, Name: name}]
	if claim != nil && s.defaultClass != "" && claim.Spec.VolumeName == "" && !NamesClass(claim) {
		claim = claim.DeepCopy()
		claim.Spec.StorageClassName = ptr.To(s.defaultClass)
	}
	return claim, nil
}

// NamesClass reports whether a claim asks for a class, or for none with "".
func NamesClass(claim *corev1.PersistentVolumeClaim) bool {
	_, legacy := claim.Annotations[corev1.BetaStorageClassAnnotation]
	return legacy || claim.Spec.StorageClassName != nil
}

// ClassOf implements Cluster.
func (s *Snapshot) ClassOf(_ context.Context, claim *corev1.PersistentVolumeClaim) (*storagev1.StorageClass, error) {
	name := volume.GetPersistentVolumeClaimClass(claim)
	if class := s.classes[name]; class != nil || s.AllClasses || name == "" && NamesClass(claim) {
		return class, nil
	}
	return &storagev1.StorageClass{Provisioner: "unseen", VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer)}, nil
}

// Volume implements Cluster.
func (s *Snapshot) Volume(_ context.Context, name string) (*corev1.PersistentVolume, error) {
	return s.volumes[name], nil
}

// Driver implements Cluster.
func (s *Snapshot) Driver(_ context.Context, name string) *storagev1.CSIDriver {
	return s.drivers[name]
}

// Quotas implements Cluster.
func (s *Snapshot) Quotas(_ context.Context, namespace string) []corev1.ResourceQuota {
	return s.quotas[namespace]
}

// Nodes implements Cluster.
func (s *Snapshot) Nodes() []*corev1.Node { return s.nodes }

// MinorVersion implements Cluster.
func (s *Snapshot) MinorVersion() int { return s.Minor }
