package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A parent is an optional object above a field that podtailor extends. In memory every parent is
// allocated, and a parentSet says which of them exist in the JSON. The difference matters, since
// `affinity: {}` and no affinity give different template hashes.
type parent struct {
	bit      parentSet
	name     string
	path     string
	children parentSet
	// members are the JSON members that these Go types know.
	members []string
	// size counts what the parent holds, other than parents.
	size func(*corev1.PodSpec) int
}

type parentSet uint8

const (
	metadata parentSet = 1 << iota
	affinity
	podAffinity
	podAntiAffinity
	nodeAffinity
	requiredNodes
	dnsConfig
)

const (
	metadataPath = "/spec/template/metadata"
	podPath      = "/spec/template/spec"
	required     = "requiredDuringSchedulingIgnoredDuringExecution"
	preferred    = "preferredDuringSchedulingIgnoredDuringExecution"
)

// podParents lists outer parents first.
var podParents = []parent{
	{
		bit: affinity, name: "affinity", path: podPath + "/affinity", children: podAffinity | podAntiAffinity | nodeAffinity,
		members: []string{"podAffinity", "podAntiAffinity", "nodeAffinity"},
		size:    func(*corev1.PodSpec) int { return 0 },
	},
	{
		bit: podAffinity, name: "podAffinity", path: podPath + "/affinity/podAffinity", members: []string{required, preferred},
		size: func(p *corev1.PodSpec) int {
			a := p.Affinity.PodAffinity
			return len(a.RequiredDuringSchedulingIgnoredDuringExecution) + len(a.PreferredDuringSchedulingIgnoredDuringExecution)
		},
	},
	{
		bit: podAntiAffinity, name: "podAntiAffinity", path: podPath + "/affinity/podAntiAffinity", members: []string{required, preferred},
		size: func(p *corev1.PodSpec) int {
			a := p.Affinity.PodAntiAffinity
			return len(a.RequiredDuringSchedulingIgnoredDuringExecution) + len(a.PreferredDuringSchedulingIgnoredDuringExecution)
		},
	},
	{
		bit: nodeAffinity, name: "nodeAffinity", path: podPath + "/affinity/nodeAffinity", children: requiredNodes,
		members: []string{required, preferred},
		size: func(p *corev1.PodSpec) int {
			return len(p.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
		},
	},
	{
		bit: requiredNodes, name: "requiredNodes", path: podPath + "/affinity/nodeAffinity/" + required, members: []string{"nodeSelectorTerms"},
		size: func(p *corev1.PodSpec) int {
			return len(p.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms)
		},
	},
	{
		bit: dnsConfig, name: "dnsConfig", path: podPath + "/dnsConfig", members: []string{"nameservers", "searches", "options"},
		size: func(p *corev1.PodSpec) int {
			return len(p.DNSConfig.Nameservers) + len(p.DNSConfig.Searches) + len(p.DNSConfig.Options)
		},
	},
}

// copyParents gives w parents of its own in one allocation, and returns those that it had.
func (w *Workload) copyParents() (had parentSet) {
	own := &struct {
		meta     metav1.ObjectMeta
		affinity corev1.Affinity
		pods     corev1.PodAffinity
		antiPods corev1.PodAntiAffinity
		nodes    corev1.NodeAffinity
		required corev1.NodeSelector
		dns      corev1.PodDNSConfig
	}{}
	return moveTo(&own.meta, &w.Spec.Template.Meta, metadata) |
		moveTo(&own.affinity, &w.Pod().Affinity, affinity) |
		moveTo(&own.pods, &own.affinity.PodAffinity, podAffinity) |
		moveTo(&own.antiPods, &own.affinity.PodAntiAffinity, podAntiAffinity) |
		moveTo(&own.nodes, &own.affinity.NodeAffinity, nodeAffinity) |
		moveTo(&own.required, &own.nodes.RequiredDuringSchedulingIgnoredDuringExecution, requiredNodes) |
		moveTo(&own.dns, &w.Pod().DNSConfig, dnsConfig)
}

func moveTo[T any](home *T, pointer **T, bit parentSet) (had parentSet) {
	if *pointer != nil {
		*home, had = **pointer, bit
	}
	*pointer = home
	return had
}

func (w *Workload) isEmpty(p *parent) bool {
	return w.present&p.children == 0 && p.size(w.Pod()) == 0
}

// createParents readies parents for a new item, and records those that the author left empty.
func (w *Workload) createParents(set parentSet) {
	for i := range podParents {
		if p := &podParents[i]; set&w.present&p.bit != 0 && w.isEmpty(p) {
			w.record.Empty = append(slices.Clip(w.record.Empty), p.name)
		}
	}
	w.present |= set
}

// pruneParents drops the parents in set that existed only to hold our items.
func (w *Workload) pruneParents(set parentSet, r *Record) {
	for i := len(podParents) - 1; i >= 0; i-- {
		if p := &podParents[i]; set&p.bit != 0 && w.isEmpty(p) && !slices.Contains(r.Empty, p.name) {
			w.present &^= p.bit
		}
	}
}
