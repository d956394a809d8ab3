package workload

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podtailor/podtailor/internal/names"
)

// Strip returns w as its author wrote it: without the record annotation and the parts that r lists.
// stored is the workload that r was read from, which may be w. r may be nil.
func (w *Workload) Strip(stored *Workload, r *Record) *Workload {
	c := w.Clone()
	meta, pod := c.Spec.Template.Meta, c.Pod()
	meta.Annotations = without(meta.Annotations, names.RecordAnnotation)
	if r == nil {
		return c
	}
	c.stripVolumes(stored, r)
	ClaimTemplates.strip(c, r)
	var emptied parentSet
	for _, list := range podLists {
		emptied |= list.strip(c, r)
	}
	c.pruneParents(emptied, r)
	for key, value := range r.NodeSelector {
		if pod.NodeSelector[key] == value {
			pod.NodeSelector = without(pod.NodeSelector, key)
		}
	}
	if pod.NodeName == "" {
		pod.NodeName = r.NodeName
	}
	return c
}

// ReplayClaimTemplates puts our volumeClaimTemplates entries back where stored has them.
func (w *Workload) ReplayClaimTemplates(stored *Workload, r *Record) {
	ClaimTemplates.replay(w, stored, r)
}

// Replay puts back what one mutation added to stored, storage aside. The items come from stored and
// not from r, so they return as the API server defaulted them and a forged record adds nothing.
func (w *Workload) Replay(stored *Workload, r *Record, mutation string) {
	for _, list := range podLists {
		if list.owner() == mutation {
			list.replay(w, stored, r)
		}
	}
	for key, value := range r.NodeSelector {
		_, taken := w.Pod().NodeSelector[key]
		kept, isStored := stored.Pod().NodeSelector[key]
		if !taken && isStored && kept == value && selectorOwner(key) == mutation {
			w.SelectNodes(key, value)
		}
	}
	if mutation == names.Placement && r.NodeName != "" && r.NodeName == w.Pod().NodeName {
		w.DropNodeName()
	}
}

func selectorOwner(key string) string {
	if strings.HasPrefix(key, names.FollowLabelPrefix) {
		return names.Follow
	}
	return names.Placement
}

// Acceptable returns w with only the repairs without which the API server would refuse it as an
// update of stored: our claim templates are immutable, and a volume has one source.
func (w *Workload) Acceptable(stored *Workload, r *Record) *Workload {
	c := w.Clone()
	if r != nil {
		c.dropSecondSources(stored, r)
		ClaimTemplates.strip(c, r)
		ClaimTemplates.replay(c, stored, r)
	}
	return c
}

// Missing counts the parts that r lists and w does not have.
func (w *Workload) Missing(r *Record) int {
	missing := 0
	for _, list := range podLists {
		missing += list.missing(w, r)
	}
	for key, value := range r.NodeSelector {
		if w.Pod().NodeSelector[key] != value {
			missing++
		}
	}
	w.eachConverted(w, r, func(_ *corev1.Volume, _ *ConvertedVolume, ours corev1.VolumeSource) {
		if ours == (corev1.VolumeSource{}) {
			missing++
		}
	})
	return missing
}

// RecordFits reports whether the recorded terms select w's own pods. They do not in a copy of
// another workload that was given a new name or new labels.
func (w *Workload) RecordFits(r *Record) bool {
	terms := slices.Concat(r.PodAffinity, r.AntiAffinityRequired)
	for _, weighted := range r.AntiAffinityPreferred {
		terms = append(terms, weighted.PodAffinityTerm)
	}
	for _, spread := range r.TopologySpread {
		terms = append(terms, corev1.PodAffinityTerm{LabelSelector: spread.LabelSelector})
	}
	return !slices.ContainsFunc(terms, func(term corev1.PodAffinityTerm) bool { return !w.SelectsOwnPods(term) })
}
