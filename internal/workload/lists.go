package workload

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podtailor/podtailor/internal/names"
)

const listCount = 10

// podLists are the lists inside the pod template.
var podLists = [listCount - 1]extendedList{
	PodAffinity, AntiAffinityRequired, AntiAffinityPreferred, NodeAffinityRequired, NodeAffinityPreferred,
	Tolerations, TopologySpread, InitContainers, Searches,
}

// The API server's limits on dnsConfig.searches.
const (
	maxSearches     = 32
	maxSearchLength = 2048
)

// The lists that mutations add to.
var (
	PodAffinity = &List[corev1.PodAffinityTerm, corev1.PodAffinityTerm]{
		id: 0, mutation: names.SharedClaims, path: podPath + "/affinity/podAffinity/" + required, parents: affinity | podAffinity,
		items: func(w *Workload) *[]corev1.PodAffinityTerm {
			return &w.Pod().Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		},
		notes: func(r *Record) *[]corev1.PodAffinityTerm { return &r.PodAffinity },
		note:  itself[corev1.PodAffinityTerm], same: sameTerm,
		clashes: func(w *Workload, _ []corev1.PodAffinityTerm, _ corev1.PodAffinityTerm) bool { return w.MustSpread() },
	}
	AntiAffinityRequired = &List[corev1.PodAffinityTerm, corev1.PodAffinityTerm]{
		id: 1, mutation: names.AntiAffinity, path: podPath + "/affinity/podAntiAffinity/" + required, parents: affinity | podAntiAffinity,
		items: func(w *Workload) *[]corev1.PodAffinityTerm {
			return &w.Pod().Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		},
		notes: func(r *Record) *[]corev1.PodAffinityTerm { return &r.AntiAffinityRequired },
		note:  itself[corev1.PodAffinityTerm], same: sameTerm, clashes: keyInSelector,
	}
	AntiAffinityPreferred = &List[corev1.WeightedPodAffinityTerm, corev1.WeightedPodAffinityTerm]{
		id: 2, mutation: names.AntiAffinity, path: podPath + "/affinity/podAntiAffinity/" + preferred, parents: affinity | podAntiAffinity,
		items: func(w *Workload) *[]corev1.WeightedPodAffinityTerm {
			return &w.Pod().Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution
		},
		notes: func(r *Record) *[]corev1.WeightedPodAffinityTerm { return &r.AntiAffinityPreferred },
		note:  itself[corev1.WeightedPodAffinityTerm],
		same: func(a, b corev1.WeightedPodAffinityTerm) bool {
			return a.Weight == b.Weight && sameTerm(a.PodAffinityTerm, b.PodAffinityTerm)
		},
		clashes: func(w *Workload, _ []corev1.WeightedPodAffinityTerm, item corev1.WeightedPodAffinityTerm) bool {
			return keyInSelector(w, nil, item.PodAffinityTerm)
		},
	}
	NodeAffinityRequired = &List[corev1.NodeSelectorTerm, corev1.NodeSelectorTerm]{
		id: 3, mutation: names.Placement, path: podPath + "/affinity/nodeAffinity/" + required + "/nodeSelectorTerms",
		parents: affinity | nodeAffinity | requiredNodes,
		items: func(w *Workload) *[]corev1.NodeSelectorTerm {
			return &w.Pod().Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
		},
		notes: func(r *Record) *[]corev1.NodeSelectorTerm { return &r.NodeAffinityRequired },
		note:  itself[corev1.NodeSelectorTerm], same: equal[corev1.NodeSelectorTerm],
		// Terms are alternatives, so one more would loosen the author's.
		clashes: func(_ *Workload, authors []corev1.NodeSelectorTerm, _ corev1.NodeSelectorTerm) bool {
			return len(authors) > 0
		},
	}
	NodeAffinityPreferred = &List[corev1.PreferredSchedulingTerm, corev1.PreferredSchedulingTerm]{
		id: 4, mutation: names.Placement, path: podPath + "/affinity/nodeAffinity/" + preferred, parents: affinity | nodeAffinity,
		items: func(w *Workload) *[]corev1.PreferredSchedulingTerm {
			return &w.Pod().Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
		},
		notes: func(r *Record) *[]corev1.PreferredSchedulingTerm { return &r.NodeAffinityPreferred },
		note:  itself[corev1.PreferredSchedulingTerm], same: equal[corev1.PreferredSchedulingTerm],
	}
	Tolerations = &List[corev1.Toleration, corev1.Toleration]{
		id: 5, mutation: names.Placement, path: podPath + "/tolerations",
		items: func(w *Workload) *[]corev1.Toleration { return &w.Pod().Tolerations },
		notes: func(r *Record) *[]corev1.Toleration { return &r.Tolerations },
		note:  itself[corev1.Toleration], same: equal[corev1.Toleration],
	}
	TopologySpread = &List[corev1.TopologySpreadConstraint, corev1.TopologySpreadConstraint]{
		id: 6, mutation: names.Placement, path: podPath + "/topologySpreadConstraints",
		items: func(w *Workload) *[]corev1.TopologySpreadConstraint { return &w.Pod().TopologySpreadConstraints },
		notes: func(r *Record) *[]corev1.TopologySpreadConstraint { return &r.TopologySpread },
		note:  itself[corev1.TopologySpreadConstraint], same: equal[corev1.TopologySpreadConstraint],
		clashes: func(w *Workload, _ []corev1.TopologySpreadConstraint, item corev1.TopologySpreadConstraint) bool {
			return slices.ContainsFunc(w.Pod().TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return c.TopologyKey == item.TopologyKey })
		},
	}
	InitContainers = &List[corev1.Container, string]{
		id: 7, mutation: names.ZooKeeper, path: podPath + "/initContainers",
		items: func(w *Workload) *[]corev1.Container { return &w.Pod().InitContainers },
		notes: func(r *Record) *[]string { return &r.InitContainers },
		note:  func(c corev1.Container) string { return c.Name }, same: sameText, clashes: cannotRun,
	}
	Searches = &List[string, string]{
		id: 8, mutation: names.ZooKeeper, path: podPath + "/dnsConfig/searches", parents: dnsConfig,
		items: func(w *Workload) *[]string { return &w.Pod().DNSConfig.Searches },
		notes: func(r *Record) *[]string { return &r.Searches },
		note:  itself[string], same: sameText,
		clashes: func(_ *Workload, authors []string, item string) bool {
			return len(authors) >= maxSearches || len(strings.Join(authors, " "))+1+len(item) > maxSearchLength
		},
	}
	ClaimTemplates = &List[corev1.PersistentVolumeClaim, string]{
		id: 9, mutation: names.SharedClaims, path: "/spec/volumeClaimTemplates",
		items: func(w *Workload) *[]corev1.PersistentVolumeClaim { return &w.Spec.VolumeClaimTemplates },
		notes: func(r *Record) *[]string { return &r.VolumeClaimTemplates },
		note:  func(c corev1.PersistentVolumeClaim) string { return c.Name }, same: sameText,
	}
)

func sameText(a, b string) bool { return a == b }

// sameTerm ignores matchLabelKeys, which an API server before 1.31 drops from what render wrote.
func sameTerm(a, b corev1.PodAffinityTerm) bool {
	a.MatchLabelKeys, b.MatchLabelKeys = nil, nil
	return a.TopologyKey == b.TopologyKey && equal(&a, &b)
}

// keyInSelector finds the term that a workload may have and none of its pods may.
func keyInSelector(_ *Workload, _ []corev1.PodAffinityTerm, term corev1.PodAffinityTerm) bool {
	return slices.ContainsFunc(term.MatchLabelKeys, func(key string) bool { return UsesKey(term.LabelSelector, key) })
}

// cannotRun reports that an init container's name is taken, or that something it uses is gone.
func cannotRun(w *Workload, _ []corev1.Container, c corev1.Container) bool {
	pod := w.Pod()
	for _, mount := range c.VolumeMounts {
		if w.Volume(mount.Name) == nil && !w.HasClaimTemplate(mount.Name) {
			return true
		}
	}
	for _, claim := range c.Resources.Claims {
		if !slices.ContainsFunc(pod.ResourceClaims, func(other corev1.PodResourceClaim) bool { return other.Name == claim.Name }) {
			return true
		}
	}
	return slices.ContainsFunc(pod.Containers, func(other corev1.Container) bool { return other.Name == c.Name })
}
