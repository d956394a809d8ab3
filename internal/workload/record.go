package workload

import (
	"encoding/json"
	"errors"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podtailor/podtailor/internal/names"
)

const recordVersion = 1

// Record says which parts of a pod template are podtailor's. Users store it, so every later release
// must read this format. The keep webhook's matchConditions look for its keys.
type Record struct {
	Version               int                               `json:"v"`
	Volumes               []ConvertedVolume                 `json:"volumes,omitempty"`
	VolumeClaimTemplates  []string                          `json:"volumeClaimTemplates,omitempty"`
	PodAffinity           []corev1.PodAffinityTerm          `json:"podAffinity,omitempty"`
	AntiAffinityRequired  []corev1.PodAffinityTerm          `json:"antiAffinityRequired,omitempty"`
	AntiAffinityPreferred []corev1.WeightedPodAffinityTerm  `json:"antiAffinityPreferred,omitempty"`
	NodeAffinityRequired  []corev1.NodeSelectorTerm         `json:"nodeAffinityRequired,omitempty"`
	NodeAffinityPreferred []corev1.PreferredSchedulingTerm  `json:"nodeAffinityPreferred,omitempty"`
	Tolerations           []corev1.Toleration               `json:"tolerations,omitempty"`
	TopologySpread        []corev1.TopologySpreadConstraint `json:"topologySpread,omitempty"`
	InitContainers        []string                          `json:"initContainers,omitempty"`
	Searches              []string                          `json:"searches,omitempty"`
	NodeSelector          map[string]string                 `json:"nodeSelector,omitempty"`
	// NodeName is the author's, which was dropped.
	NodeName string `json:"nodeName,omitempty"`
	// Empty names the parents that the author wrote empty, which stripping must leave.
	Empty []string `json:"empty,omitempty"`
}

// Errors of ReadRecord and ParseRecord.
var (
	ErrDamagedRecord = errors.New("the record is damaged")
	ErrNewerRecord   = errors.New("the record was written by a newer podtailor")
)

// RecordText is the record annotation, or "".
func (w *Workload) RecordText() string {
	return w.Spec.Template.Meta.Annotations[names.RecordAnnotation]
}

// ReadRecord parses the record annotation. It returns nil if there is none.
func (w *Workload) ReadRecord() (*Record, error) {
	text, ok := w.Spec.Template.Meta.Annotations[names.RecordAnnotation]
	if !ok {
		return nil, nil
	}
	return ParseRecord(text)
}

// ParseRecord parses the value of a record annotation.
func ParseRecord(text string) (*Record, error) {
	r := &Record{}
	err := jsonv2.Unmarshal([]byte(text), r)
	if r.Version > recordVersion {
		return nil, ErrNewerRecord
	}
	if err != nil || r.Version != recordVersion {
		return nil, ErrDamagedRecord
	}
	for _, v := range r.Volumes {
		if v.Claim.ClaimName == "" || v.To != toEphemeral && v.To != toEmptyDir {
			return nil, ErrDamagedRecord
		}
	}
	return r, nil
}

// Added is the record of what has been added since Strip. Callers must not change it.
func (w *Workload) Added() *Record { return &w.record }

// WriteRecord stores the record of what has been added, if anything has.
func (w *Workload) WriteRecord() {
	w.record.Version = recordVersion
	if text := encode(&w.record); len(text) > len(`{"v":1}`) {
		w.SetRecordText(string(text))
	}
}

// SetRecordText stores a record as it stands.
func (w *Workload) SetRecordText(text string) {
	meta := w.Spec.Template.Meta
	meta.Annotations = with(meta.Annotations, names.RecordAnnotation, text)
	w.present |= metadata
}

// RecordOwners lists the field managers that sent the record. The API server works out ownership
// before admission, so a record that a webhook wrote has no owner.
func (w *Workload) RecordOwners() []metav1.ManagedFieldsEntry {
	var owners []metav1.ManagedFieldsEntry
	for _, entry := range w.ManagedFields {
		if entry.FieldsV1 != nil && strings.Contains(entry.FieldsV1.GetRawString(), `"f:`+names.RecordAnnotation+`"`) {
			owners = append(owners, entry)
		}
	}
	return owners
}

// encode marshals API types, which cannot fail.
func encode[T any](value T) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}
