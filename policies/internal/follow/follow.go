// Package follow confines a DaemonSet to the nodes that run certain pods. It adds one nodeSelector
// key, which the follower keeps on those nodes.
package follow

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/podtailor/podtailor/internal/names"
	"github.com/podtailor/podtailor/policies/internal/mutation"
)

// LabelValue is the value of every follow label.
const LabelValue = "true"

// Settings runs a DaemonSet only beside certain pods of its namespace. Needs the follower.
type Settings struct {
	// The pods to follow.
	PodLabels metav1.LabelSelector `json:"podLabels"`
	// How long a node keeps its DaemonSet pod after the last followed pod ends. Default: 30s.
	Linger *mutation.Seconds `json:"linger,omitempty"`
}

// LingerTime is Linger or its default.
func (c *Settings) LingerTime() time.Duration { return ptr.Deref(c.Linger, 30).Duration() }

// Validate implements mutation.Settings.
func (c *Settings) Validate(path *field.Path) field.ErrorList {
	at := path.Child("podLabels")
	if len(c.PodLabels.MatchLabels)+len(c.PodLabels.MatchExpressions) == 0 {
		return field.ErrorList{field.Required(at, "set matchLabels or matchExpressions")}
	}
	return metav1validation.ValidateLabelSelector(&c.PodLabels, metav1validation.LabelSelectorValidationOptions{}, at)
}

// Shadows reports whether c, in an earlier rule, leaves later nothing to do.
func (*Settings) Shadows(*Settings) bool { return true }

// Apply implements mutation.Settings.
func (*Settings) Apply(_ context.Context, s *mutation.Step) {
	w := s.Workload
	label := Label(w.Namespace, w.Name)
	switch {
	case !s.Follower:
		s.SkippedAndWarn("follower-off", "this DaemonSet runs on every node: follow needs podtailor's follower, which is off")
	case w.Name == "":
		s.SkippedAndWarn("no-name", "this DaemonSet runs on every node: follow needs metadata.name, not generateName")
	case w.Pod().NodeSelector[label] != "":
		s.Skipped("already-set", "the node selector already has "+label)
	default:
		w.SelectNodes(label, LabelValue)
		s.Changed("follow", "the DaemonSet runs only on nodes that run the pods it follows")
	}
}

// Label is the node label of one DaemonSet. It does not depend on the rule, so that renaming or
// editing a rule restarts nothing.
func Label(namespace, daemonSet string) string {
	name := namespace + "." + daemonSet
	if len(name) > validation.LabelValueMaxLength {
		sum := sha256.Sum256([]byte(name))
		name = fmt.Sprintf("%s_%x", name[:validation.LabelValueMaxLength-17], sum[:8])
	}
	return names.FollowLabelPrefix + name
}
