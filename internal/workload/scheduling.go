package workload

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const legacyJobNameLabel = "job-name"

// OwnPods returns a term, with no topology key, that selects the workload's pods of every revision.
// At admission a Job has no selector and may have no name. Then only matchLabelKeys can single out
// its pods, and ok is false if the cluster lacks that field.
func (w *Workload) OwnPods(matchLabelKeys bool) (term corev1.PodAffinityTerm, ok bool) {
	switch {
	case w.Kind != Job || w.Spec.ManualSelector:
		s := w.Spec.Selector
		return corev1.PodAffinityTerm{LabelSelector: s}, s != nil && len(s.MatchLabels)+len(s.MatchExpressions) > 0
	case w.Name != "":
		term.LabelSelector = &metav1.LabelSelector{MatchLabels: map[string]string{batchv1.JobNameLabel: w.Name}}
		return term, true
	default:
		// The selector must not name the key that matchLabelKeys has, or every pod is refused.
		term.LabelSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: batchv1.JobNameLabel, Operator: metav1.LabelSelectorOpExists},
		}}
		term.MatchLabelKeys = []string{batchv1.ControllerUidLabel}
		return term, matchLabelKeys
	}
}

// UsesKey reports whether a selector tests a label.
func UsesKey(s *metav1.LabelSelector, key string) bool {
	if s == nil {
		return false
	}
	_, ok := s.MatchLabels[key]
	return ok || slices.ContainsFunc(s.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool { return e.Key == key })
}

// SelectsOwnPods reports whether a term matches the workload's own pods.
func (w *Workload) SelectsOwnPods(term corev1.PodAffinityTerm) bool {
	if !w.coversOwnNamespace(term) || len(term.MismatchLabelKeys) > 0 {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	if err != nil {
		return false
	}
	own := w.Spec.Template.Meta.Labels
	if w.Kind == Job && !w.Spec.ManualSelector {
		own = labels.Merge(own, labels.Set{batchv1.JobNameLabel: w.Name, legacyJobNameLabel: w.Name})
	}
	return selector.Matches(labels.Set(own))
}

func (w *Workload) coversOwnNamespace(term corev1.PodAffinityTerm) bool {
	if term.NamespaceSelector == nil && len(term.Namespaces) == 0 || slices.Contains(term.Namespaces, w.Namespace) {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(term.NamespaceSelector)
	return err == nil && selector.Matches(labels.Set(w.NamespaceLabels))
}

// NeedsDistinctNodes reports whether no two of the workload's pods can share a node.
func (w *Workload) NeedsDistinctNodes() bool {
	pod := w.Pod()
	for i := range pod.Containers {
		if slices.ContainsFunc(pod.Containers[i].Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 || pod.HostNetwork }) {
			return true
		}
	}
	return slices.ContainsFunc(AntiAffinityRequired.Items(w), w.SelectsOwnPods)
}

// MustSpread reports whether a hard constraint keeps the pods from all running on one node.
func (w *Workload) MustSpread() bool {
	return w.NeedsDistinctNodes() || slices.ContainsFunc(TopologySpread.Items(w), func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.DoNotSchedule && w.SelectsOwnPods(corev1.PodAffinityTerm{LabelSelector: c.LabelSelector})
	})
}

// SpreadsOn reports whether the template keeps its own pods apart on a topology key, firmly or not.
func (w *Workload) SpreadsOn(key string) bool {
	return w.hasOwnTerm(key, AntiAffinityRequired.Items(w), AntiAffinityPreferred.Items(w)) ||
		slices.ContainsFunc(TopologySpread.Items(w), func(c corev1.TopologySpreadConstraint) bool { return c.TopologyKey == key })
}

// GathersOn reports whether the template draws its own pods together on a topology key, firmly or not.
func (w *Workload) GathersOn(key string) bool {
	return w.hasOwnTerm(key, PodAffinity.Items(w), w.Pod().Affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
}

func (w *Workload) hasOwnTerm(key string, firm []corev1.PodAffinityTerm, soft []corev1.WeightedPodAffinityTerm) bool {
	own := func(term corev1.PodAffinityTerm) bool { return term.TopologyKey == key && w.SelectsOwnPods(term) }
	return slices.ContainsFunc(firm, own) ||
		slices.ContainsFunc(soft, func(t corev1.WeightedPodAffinityTerm) bool { return own(t.PodAffinityTerm) })
}

// TiedToOneNode reports whether all the workload's pods must run on the same node.
func (w *Workload) TiedToOneNode() bool {
	pod := w.Pod()
	return pod.NodeName != "" || pod.NodeSelector[corev1.LabelHostname] != "" ||
		SelectsOneNode(NodeAffinityRequired.Items(w)) || w.hasOwnTerm(corev1.LabelHostname, PodAffinity.Items(w), nil)
}

// SelectsOneNode reports whether node selector terms name a single node.
func SelectsOneNode(terms []corev1.NodeSelectorTerm) bool {
	return len(terms) == 1 && slices.ContainsFunc(slices.Concat(terms[0].MatchExpressions, terms[0].MatchFields),
		func(r corev1.NodeSelectorRequirement) bool {
			return (r.Key == corev1.LabelHostname || r.Key == metav1.ObjectNameField) &&
				r.Operator == corev1.NodeSelectorOpIn && len(r.Values) == 1
		})
}

// Surges reports whether a rollout starts a new pod before it stops an old one.
func (w *Workload) Surges() bool {
	strategy := w.Spec.Strategy
	if w.Kind != Deployment || strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return false
	}
	if strategy.RollingUpdate == nil || strategy.RollingUpdate.MaxSurge == nil {
		return true
	}
	surge, err := intstr.GetScaledValueFromIntOrPercent(strategy.RollingUpdate.MaxSurge, int(w.Pods()), true)
	return err != nil || surge > 0
}
