// Package workload is one typed view of Jobs, Deployments, StatefulSets and DaemonSets. It tracks
// which parts of a pod template are podtailor's, so that they can be stripped, replayed and patched.
package workload

import (
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// The kinds that podtailor handles.
const (
	Job         = "Job"
	Deployment  = "Deployment"
	StatefulSet = "StatefulSet"
	DaemonSet   = "DaemonSet"
)

// Kinds maps each handled kind to its API version.
var Kinds = map[string]string{Job: "batch/v1", Deployment: "apps/v1", StatefulSet: "apps/v1", DaemonSet: "apps/v1"}

// Workload holds the fields that podtailor reads. It is never encoded again: Patch describes changes.
//
// The template's metadata, affinity and dnsConfig are never nil, whatever the JSON had.
// Change a Workload only through its methods and the Lists, and only after Clone or Strip.
type Workload struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`

	// NamespaceLabels decide whether a term with a namespaceSelector reaches the workload's own pods.
	NamespaceLabels map[string]string `json:"-"`

	raw     []byte
	present parentSet
	record  Record
	edits   [listCount]listEdit
}

// Spec is the union of the four kinds' specs.
type Spec struct {
	Selector *metav1.LabelSelector `json:"selector"`
	Template Template              `json:"template"`
	Replicas *int32                `json:"replicas"`

	Strategy appsv1.DeploymentStrategy `json:"strategy"`

	ServiceName          string                         `json:"serviceName"`
	Ordinals             appsv1.StatefulSetOrdinals     `json:"ordinals"`
	VolumeClaimTemplates []corev1.PersistentVolumeClaim `json:"volumeClaimTemplates"`

	Parallelism             *int32 `json:"parallelism"`
	Completions             *int32 `json:"completions"`
	ManualSelector          bool   `json:"manualSelector"`
	TTLSecondsAfterFinished *int32 `json:"ttlSecondsAfterFinished"`
}

// Template is corev1.PodTemplateSpec with metadata that can be told to be absent.
type Template struct {
	Meta *metav1.ObjectMeta `json:"metadata"`
	Spec corev1.PodSpec     `json:"spec"`
}

// Handles reports whether a type is one of Kinds.
func Handles(apiVersion, kind string) bool {
	return apiVersion != "" && Kinds[kind] == apiVersion
}

// Decode reads a workload. It keeps raw, which must not change while the workload is in use.
func Decode(raw []byte) (*Workload, error) {
	w := &Workload{}
	if err := json.Unmarshal(raw, w, jsontext.AllowDuplicateNames(true)); err != nil {
		return nil, WithoutValue(err)
	}
	w.Open(raw)
	return w, nil
}

// Open readies a workload that was unmarshalled from raw as part of something larger.
func (w *Workload) Open(raw []byte) { w.raw, w.present = raw, w.copyParents() }

// FromObject converts a typed object from a client, which leaves its kind blank.
func FromObject(object runtime.Object, kind string) (*Workload, error) {
	object = object.DeepCopyObject()
	object.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(Kinds[kind], kind))
	return Decode(encode(object))
}

// WithoutValue keeps the offending value, which may be a secret, out of messages and logs.
func WithoutValue(err error) error {
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		return &TypeError{Pointer: wrong.JSONPointer}
	}
	return err
}

// TypeError reports a field whose value Kubernetes would not accept.
type TypeError struct{ Pointer jsontext.Pointer }

func (e *TypeError) Error() string {
	if e.Pointer == "" {
		return "it is not a JSON object"
	}
	return string(e.Pointer) + " has a value of the wrong type"
}

// Raw is the JSON that the workload was decoded from.
func (w *Workload) Raw() []byte { return w.raw }

// Pod is the pod template's spec.
func (w *Workload) Pod() *corev1.PodSpec { return &w.Spec.Template.Spec }

// Containers yields the init containers and then the others.
func (w *Workload) Containers() iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{w.Pod().InitContainers, w.Pod().Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

// Pods is the number of pods that run at a time. A DaemonSet counts as one.
func (w *Workload) Pods() int32 {
	if w.Kind != Job {
		return ptr.Deref(w.Spec.Replicas, 1)
	}
	parallelism := ptr.Deref(w.Spec.Parallelism, 1)
	return min(parallelism, ptr.Deref(w.Spec.Completions, parallelism))
}

// DisplayName is the name, or the generateName prefix before there is one.
func (w *Workload) DisplayName() string {
	if w.Name == "" {
		return w.GenerateName
	}
	return w.Name
}

// Clone returns a copy that can be changed. Lists and maps are shared until they are written.
func (w *Workload) Clone() *Workload {
	c := *w
	c.copyParents()
	c.Pod().Volumes = slices.Clone(c.Pod().Volumes)
	c.record.Volumes = slices.Clip(c.record.Volumes)
	return &c
}

// SameTemplate reports whether two pod templates mean the same.
func SameTemplate(a, b *Workload) bool {
	return equality.Semantic.DeepEqual(&a.Spec.Template, &b.Spec.Template)
}

// SelectNodes adds a key to the node selector.
func (w *Workload) SelectNodes(key, value string) {
	w.Pod().NodeSelector = with(w.Pod().NodeSelector, key, value)
	w.record.NodeSelector = with(w.record.NodeSelector, key, value)
}

// DropNodeName hands the pods back to the scheduler.
func (w *Workload) DropNodeName() {
	w.record.NodeName, w.Pod().NodeName = w.Pod().NodeName, ""
}

func with(m map[string]string, key, value string) map[string]string {
	c := make(map[string]string, len(m)+1)
	maps.Copy(c, m)
	c[key] = value
	return c
}

func without(m map[string]string, key string) map[string]string {
	if _, ok := m[key]; !ok {
		return m
	}
	c := maps.Clone(m)
	delete(c, key)
	return c
}
