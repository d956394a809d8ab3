package lookup

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podtailor/podtailor/internal/facts"
)

// packed is a claim or a volume as protobuf. A cluster has many thousands of them and a request
// reads few, and even trimmed their Go values take several times the room.
type packed struct {
	namespace, name, resourceVersion string
	data                             []byte
}

// GetObjectMeta gives the informer its key.
func (p *packed) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: p.namespace, Name: p.name, ResourceVersion: p.resourceVersion}
}

type message interface {
	client.Object
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

func pack(object message) (*packed, error) {
	data, err := object.Marshal()
	return &packed{object.GetNamespace(), object.GetName(), object.GetResourceVersion(), data}, err
}

// shrink is the caches' transform.
func shrink(item any) (any, error) {
	if object, ok := item.(runtime.Object); ok {
		facts.Trim(object)
	}
	switch object := item.(type) {
	case *corev1.PersistentVolumeClaim:
		return pack(object)
	case *corev1.PersistentVolume:
		return pack(object)
	default:
		return item, nil
	}
}

// packedStore reads an informer's store directly, as the cache's own reader expects typed objects.
type packedStore struct{ store toolscache.Store }

func newPackedStore(informer cache.Informer) (packedStore, error) {
	shared, ok := informer.(toolscache.SharedInformer)
	if !ok {
		return packedStore{}, errors.New("the informer has no store of its own")
	}
	return packedStore{shared.GetStore()}, nil
}

func (s packedStore) unpack(key client.ObjectKey, into message) bool {
	item, _, _ := s.store.GetByKey(toolscache.ObjectName(key).String()) // A store in memory has no errors.
	p, ok := item.(*packed)
	return ok && into.Unmarshal(p.data) == nil
}
