package policies

import (
	"context"
	"reflect"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/go-json-experiment/json/jsontext"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podtailor/podtailor/internal/names"
	"github.com/podtailor/podtailor/internal/workload"
	"github.com/podtailor/podtailor/policies/internal/condition"
	"github.com/podtailor/podtailor/policies/internal/mutation"
)

func (s *selector) compile(path *field.Path) field.ErrorList {
	s.empty = reflect.ValueOf(*s).IsZero()
	errs := slices.Concat(
		mutation.NotEmpty(path.Child("kinds"), s.Kinds), s.Namespaces.Validate(path.Child("namespaces")),
		s.Names.Validate(path.Child("names")), s.Images.Validate(path.Child("images")),
		compileLabels(s.Labels, &s.labels, path.Child("labels")),
		compileLabels(s.PodLabels, &s.podLabels, path.Child("podLabels")),
		compileLabels(s.NamespaceLabels, &s.namespaceLabels, path.Child("namespaceLabels")),
	)
	if s.When != "" {
		var err error
		if s.when, err = condition.Compile(s.When); err != nil {
			errs = append(errs, field.Invalid(path.Child("when"), field.OmitValueType{}, err.Error()))
		}
	}
	return errs
}

func compileLabels(from *metav1.LabelSelector, to *labels.Selector, path *field.Path) field.ErrorList {
	if from == nil {
		return nil
	}
	errs := metav1validation.ValidateLabelSelector(from, metav1validation.LabelSelectorValidationOptions{}, path)
	var err error
	if *to, err = metav1.LabelSelectorAsSelector(from); err != nil && len(errs) == 0 {
		errs = append(errs, field.Invalid(path, field.OmitValueType{}, err.Error()))
	}
	return errs
}

// subject is what rules are matched against.
type subject struct {
	// sent is the workload as decoded, and author the same without our parts.
	sent, author *workload.Workload
	namespace    *corev1.Namespace
	variables    *condition.Variables
}

// mismatch returns the first field that does not hold, or "".
func (s *selector) mismatch(ctx context.Context, on *subject) (string, error) {
	w := on.author
	switch {
	case s.Kinds != nil && !slices.Contains(s.Kinds, w.Kind):
		return "kinds", nil
	case !s.Namespaces.Match(w.Namespace):
		return "namespaces", nil
	case !s.Names.Match(w.DisplayName()):
		return "names", nil
	case s.labels != nil && !s.labels.Matches(labels.Set(w.Labels)):
		return "labels", nil
	case s.podLabels != nil && !s.podLabels.Matches(labels.Set(w.Spec.Template.Meta.Labels)):
		return "podLabels", nil
	case s.namespaceLabels != nil && !s.namespaceLabels.Matches(labels.Set(on.namespace.Labels)):
		return "namespaceLabels", nil
	case s.Images != nil && !anyImage(s.Images, w):
		return "images", nil
	case s.when == nil:
		return "", nil
	}
	if holds, err := on.satisfies(ctx, s.when); !holds {
		return "when", err
	}
	return "", nil
}

func anyImage(globs mutation.Globs, w *workload.Workload) bool {
	for c := range w.Containers() {
		if globs.Match(c.Image) {
			return true
		}
	}
	return false
}

// satisfies shows CEL the workload without our parts, so that a rule's own work cannot unmatch it.
func (on *subject) satisfies(ctx context.Context, when *condition.Condition) (bool, error) {
	if on.variables == nil {
		object := on.sent.Raw()
		strip := workload.Diff(on.sent, on.author)
		if name := on.author.Pod().NodeName; name != on.sent.Pod().NodeName {
			value, _ := jsontext.AppendQuote(nil, name) // Decoding has refused invalid UTF-8.
			strip = append(strip, workload.Operation{Op: "add", Path: "/spec/template/spec/nodeName", Value: value})
		}
		if len(strip) > 0 {
			patch, err := jsonpatch.DecodePatch(strip.JSON())
			if err == nil {
				object, err = patch.Apply(object)
			}
			if err != nil {
				return false, err
			}
		}
		var err error
		if on.variables, err = condition.Bind(object, on.namespace); err != nil {
			return false, err
		}
	}
	return when.Holds(ctx, on.variables)
}

// miss says why a rule does not apply. The zero value means that it does.
type miss struct {
	reason, field string
	err           error
}

func (r *rule) check(ctx context.Context, on *subject) miss {
	if !slices.Contains(r.kinds, on.author.Kind) {
		return miss{reason: "other-kind"}
	}
	if field, err := r.Match.mismatch(ctx, on); field != "" {
		return miss{"no-match", field, err}
	}
	if r.Exclude.empty || r.Exclude.Owned && metav1.GetControllerOfNoCopy(on.author) == nil {
		return miss{}
	}
	if field, err := r.Exclude.mismatch(ctx, on); field == "" || err != nil {
		return miss{reason: "excluded", err: err}
	}
	return miss{}
}

func (m miss) message(kind string) string {
	switch m.reason {
	case "other-kind":
		return "the rule's mutations do not serve a " + kind
	case "no-match":
		return "match." + m.field + " does not hold"
	default:
		return "exclude holds"
	}
}

// blockingOwner returns the controller that would fight a mutation, or nil. A CronJob leaves its
// Jobs' templates alone, but has its own way of deleting finished ones.
func (r *rule) blockingOwner(w *workload.Workload, mutation string) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(w)
	if owner == nil || r.Match.Owned {
		return nil
	}
	if owner.Kind == "CronJob" && strings.HasPrefix(owner.APIVersion, "batch/") && mutation != names.JobTTL {
		return nil
	}
	return owner
}
