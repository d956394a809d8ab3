// Package placement steers pods to nodes. It adds to nodeSelector, node affinity, tolerations and
// topologySpreadConstraints, and can drop nodeName.
package placement

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/podtailor/podtailor/internal/decision"
	"github.com/podtailor/podtailor/internal/facts"
	"github.com/podtailor/podtailor/internal/workload"
	"github.com/podtailor/podtailor/policies/internal/mutation"
)

// Settings steers pods to nodes. Everything merges with what the author wrote.
type Settings struct {
	// Node labels that the pods require.
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Node affinity terms.
	NodeAffinity NodeAffinity `json:"nodeAffinity,omitzero"`
	// Taints that the pods tolerate.
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// Topology spread constraints. The selector is filled in.
	TopologySpread []Spread `json:"topologySpread,omitempty"`
	// Remove a hard-coded nodeName, so that the scheduler places the pods.
	DropNodeName bool `json:"dropNodeName,omitempty"`
}

// NodeAffinity holds node affinity terms.
type NodeAffinity struct {
	// Terms of which a node must match one. Skipped if the author has required terms.
	Required []corev1.NodeSelectorTerm `json:"required,omitempty"`
	// Weighted terms that a node should match.
	Preferred []corev1.PreferredSchedulingTerm `json:"preferred,omitempty"`
}

// Spread is a topology spread constraint over the workload's own pods.
type Spread struct {
	// The node label to spread over.
	TopologyKey string `json:"topologyKey"`
	// The largest difference in pods between two domains. Default: 1.
	MaxSkew int32 `json:"maxSkew,omitempty"`
	// What the scheduler does when it cannot keep to maxSkew. Default: ScheduleAnyway.
	WhenUnsatisfiable corev1.UnsatisfiableConstraintAction `json:"whenUnsatisfiable,omitempty" jsonschema:"enum=ScheduleAnyway,enum=DoNotSchedule"`
}

// Unpin is the dropNodeName part of a rule. It runs before every other mutation, since they treat a
// pinned workload differently.
type Unpin struct{ *Settings }

// Apply implements mutation.Settings.
func (Unpin) Apply(_ context.Context, s *mutation.Step) {
	if node := s.Workload.Pod().NodeName; node == "" {
		s.Skipped("no-node-name", "the pods have no nodeName")
	} else {
		s.Workload.DropNodeName()
		s.Changed("node-name", "nodeName "+decision.Quote(node)+" is dropped")
	}
}

// Apply implements mutation.Settings.
func (c *Settings) Apply(ctx context.Context, s *mutation.Step) {
	c.tolerate(s)
	if s.Workload.Pod().NodeName != "" {
		// The kubelet refuses, again and again, a pinned pod whose selector it does not match.
		if len(c.NodeSelector)+len(c.NodeAffinity.Required)+len(c.NodeAffinity.Preferred)+len(c.TopologySpread) > 0 {
			s.SkippedAndWarn("pinned", "placement is skipped, since nodeName bypasses the scheduler; remove nodeName")
		}
		return
	}
	c.selectNodes(s)
	c.addAffinity(s)
	for _, spread := range c.TopologySpread {
		spread.add(ctx, s)
	}
}

func (c *Settings) tolerate(s *mutation.Step) {
	before := workload.Tolerations.Items(s.Workload)
	for _, toleration := range c.Tolerations {
		taint := "taint " + decision.Quote(cmp.Or(toleration.Key, "*"))
		taken := slices.ContainsFunc(before, func(t corev1.Toleration) bool { return overlap(t, toleration) })
		if !taken && workload.Tolerations.Add(s.Workload, toleration) {
			s.Changed("toleration", "the pods tolerate "+taint)
		} else {
			s.Skipped("already-set", "the pods already have a toleration for "+taint)
		}
	}
}

// overlap reports that have already speaks for the taints that want is about.
func overlap(have, want corev1.Toleration) bool {
	return (have.Key == "" || have.Key == want.Key) && (have.Effect == "" || have.Effect == want.Effect) &&
		(have.Operator == corev1.TolerationOpExists || want.Operator != corev1.TolerationOpExists && have.Value == want.Value)
}

func (c *Settings) selectNodes(s *mutation.Step) {
	for _, key := range slices.Sorted(maps.Keys(c.NodeSelector)) {
		if _, taken := s.Workload.Pod().NodeSelector[key]; taken {
			s.Skipped("already-set", "the node selector already has "+key)
			continue
		}
		if contradicts(workload.NodeAffinityRequired.Items(s.Workload), map[string]string{key: c.NodeSelector[key]}) {
			s.Skipped("already-set", "the node affinity already asks for another "+key)
			continue
		}
		s.Workload.SelectNodes(key, c.NodeSelector[key])
		s.Changed("node-selector", "the pods require nodes with "+key+"="+c.NodeSelector[key])
	}
}

// contradicts reports that no node with these labels could match any of the terms.
func contradicts(terms []corev1.NodeSelectorTerm, labels map[string]string) bool {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels}}
	refuses := func(r corev1.NodeSelectorRequirement) bool {
		if _, known := labels[r.Key]; !known {
			return false
		}
		matches, _ := nodeaffinity.NewLazyErrorNodeSelector(selectorOf(r)).Match(node)
		return !matches
	}
	return len(terms) > 0 && !slices.ContainsFunc(terms, func(t corev1.NodeSelectorTerm) bool { return !slices.ContainsFunc(t.MatchExpressions, refuses) })
}

func selectorOf(r corev1.NodeSelectorRequirement) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{r}}}}
}

func (c *Settings) addAffinity(s *mutation.Step) {
	w := s.Workload
	switch {
	case len(c.NodeAffinity.Required) == 0:
	case len(w.Added().NodeAffinityRequired) > 0:
		s.Skipped("earlier-rule", "an earlier rule set the required node affinity")
	case len(workload.NodeAffinityRequired.Items(w)) > 0:
		s.SkippedAndWarn("own-node-affinity", "required node affinity of rule "+s.Rule+" is skipped, as it would loosen yours; add it to your terms")
	case contradicts(c.NodeAffinity.Required, w.Pod().NodeSelector):
		s.Skipped("already-set", "the node selector asks for nodes that the rule's affinity rules out")
	default:
		for _, term := range c.NodeAffinity.Required {
			workload.NodeAffinityRequired.Add(w, term)
		}
		s.Changed("node-affinity", "the pods get a required node affinity")
	}
	for _, term := range c.NodeAffinity.Preferred {
		taken := slices.ContainsFunc(workload.NodeAffinityPreferred.Items(w), func(t corev1.PreferredSchedulingTerm) bool {
			return equality.Semantic.DeepEqual(t.Preference, term.Preference)
		})
		if !taken && workload.NodeAffinityPreferred.Add(w, term) {
			s.Changed("node-preference", "the pods get a preferred node affinity")
		} else {
			s.Skipped("already-set", "the pods already have this node preference")
		}
	}
}

func (c Spread) add(ctx context.Context, s *mutation.Step) {
	w := s.Workload
	own, ok := w.OwnPods(facts.KeepsMatchLabelKeys(s.Cluster))
	taken := slices.ContainsFunc(workload.TopologySpread.Items(w), func(t corev1.TopologySpreadConstraint) bool { return t.TopologyKey == c.TopologyKey })
	switch {
	case taken:
		s.Skipped("already-spread", "the pods are already spread over "+c.TopologyKey)
	case w.TiedToOneNode() || w.GathersOn(c.TopologyKey) || s.Claims.ForbidsSpreading(ctx, w) != "":
		s.Skipped("one-node", "the pods must run together, so they are not spread over "+c.TopologyKey)
	case !ok:
		s.SkippedAndWarn("no-own-pods", "not spread: "+mutation.NoOwnPods)
	default:
		workload.TopologySpread.Add(w, corev1.TopologySpreadConstraint{
			TopologyKey: c.TopologyKey, MaxSkew: cmp.Or(c.MaxSkew, 1), WhenUnsatisfiable: cmp.Or(c.WhenUnsatisfiable, corev1.ScheduleAnyway),
			LabelSelector: own.LabelSelector, MatchLabelKeys: own.MatchLabelKeys,
		})
		s.Changed("topology-spread", "the pods spread over "+c.TopologyKey)
	}
}
