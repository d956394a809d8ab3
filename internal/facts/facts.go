// Package facts is the engine's only window on a cluster.
package facts

import (
	"context"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/version"
)

// Cluster answers the engine's questions. A look-up returns nil, and no error, for an object that
// does not exist. What it returns is shared and must not be changed.
type Cluster interface {
	Namespace(ctx context.Context, name string) (*corev1.Namespace, error)
	Claim(ctx context.Context, namespace, name string) (*corev1.PersistentVolumeClaim, error)
	ClassOf(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*storagev1.StorageClass, error)
	Volume(ctx context.Context, name string) (*corev1.PersistentVolume, error)
	Driver(ctx context.Context, name string) *storagev1.CSIDriver
	Quotas(ctx context.Context, namespace string) []corev1.ResourceQuota
	Nodes() []*corev1.Node
	// MinorVersion is 34 for Kubernetes 1.34.
	MinorVersion() int
}

// KeepsMatchLabelKeys reports whether the API server stores matchLabelKeys in affinity terms.
// Older ones drop the field without a word.
func KeepsMatchLabelKeys(c Cluster) bool { return c.MinorVersion() >= 31 }

// Minor asks an API server for its minor version, which managed clusters report as "34+".
func Minor(ask func() (*version.Info, error)) (int, error) {
	info, err := ask()
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSuffix(info.Minor, "+"))
}
