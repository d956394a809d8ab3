// Package antiaffinity spreads a workload's pods. It adds one pod anti-affinity term.
package antiaffinity

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/podtailor/podtailor/internal/decision"
	"github.com/podtailor/podtailor/internal/facts"
	"github.com/podtailor/podtailor/internal/workload"
	"github.com/podtailor/podtailor/policies/internal/mutation"
)

// Past this many pods the term slows the scheduler, and Karpenter buys a node for each preference.
const defaultMaxPods = 20

// Settings keeps a workload's pods apart.
type Settings struct {
	// Whether the scheduler may put two pods together when it must. Default: preferred.
	Type string `json:"type,omitempty" jsonschema:"enum=preferred,enum=required"`
	// The node label to spread over. Default: kubernetes.io/hostname.
	TopologyKey string `json:"topologyKey,omitempty"`
	// Skip workloads with fewer pods. Default: 0.
	MinPods int32 `json:"minPods,omitempty"`
	// Skip workloads with more pods. Default: 20.
	MaxPods *int32 `json:"maxPods,omitempty"`
}

func (c *Settings) key() string { return cmp.Or(c.TopologyKey, corev1.LabelHostname) }

func (c *Settings) maxPods() int32 { return ptr.Deref(c.MaxPods, defaultMaxPods) }

// Validate implements mutation.Settings.
func (c *Settings) Validate(path *field.Path) field.ErrorList {
	errs := metav1validation.ValidateLabelName(c.key(), path.Child("topologyKey"))
	if c.maxPods() < 1 {
		return append(errs, field.Invalid(path.Child("maxPods"), c.maxPods(), "must be at least 1"))
	}
	if c.MinPods < 0 || c.MinPods > c.maxPods() {
		errs = append(errs, field.Invalid(path.Child("minPods"), c.MinPods, fmt.Sprintf("must be from 0 to maxPods (%d)", c.maxPods())))
	}
	return errs
}

// Shadows reports whether c, in an earlier rule, leaves later nothing to do.
func (c *Settings) Shadows(later *Settings) bool {
	return c.key() == later.key() && c.MinPods <= later.MinPods && c.maxPods() >= later.maxPods()
}

// Apply implements mutation.Settings.
func (c *Settings) Apply(ctx context.Context, s *mutation.Step) {
	w, key := s.Workload, c.key()
	switch pods := w.Pods(); {
	case w.Kind == workload.Job && pods < 2:
		s.Skipped("one-pod", "the Job runs one pod at a time")
	case pods < c.MinPods || pods > c.maxPods():
		s.Skipped("pod-count", fmt.Sprintf("%d pods is outside minPods %d to maxPods %d", pods, c.MinPods, c.maxPods()))
	case w.SpreadsOn(key):
		s.Skipped("already-spread", "the pods are already spread over "+key)
	case w.TiedToOneNode() || w.GathersOn(key) || w.Pod().NodeSelector[key] != "":
		s.Skipped("one-node", "the pods are meant to run together")
	default:
		if claim := s.Claims.ForbidsSpreading(ctx, w); claim != "" {
			s.Skipped("single-node-claim", "the pods mount claim "+decision.Quote(claim)+", which two nodes may be unable to attach")
			return
		}
		c.spread(s)
	}
}

func (c *Settings) spread(s *mutation.Step) {
	w, required, byRevision := s.Workload, c.Type == "required", facts.KeepsMatchLabelKeys(s.Cluster)
	term, ok := w.OwnPods(byRevision)
	if !ok {
		report := s.Skipped
		if required {
			report = s.SkippedAndWarn
		}
		report("no-own-pods", "not spread: "+mutation.NoOwnPods)
		return
	}
	term.TopologyKey = c.key()
	// Pods that repel the revision before them leave a rollout nowhere to go.
	canDeadlock := w.Kind == workload.Deployment
	if canDeadlock && byRevision && !workload.UsesKey(term.LabelSelector, appsv1.DefaultDeploymentUniqueLabelKey) {
		term.MatchLabelKeys, canDeadlock = []string{appsv1.DefaultDeploymentUniqueLabelKey}, false
	}
	if required && !canDeadlock {
		workload.AntiAffinityRequired.Add(w, term)
		s.Changed("required", "each pod requires its own "+term.TopologyKey)
		return
	}
	workload.AntiAffinityPreferred.Add(w, corev1.WeightedPodAffinityTerm{Weight: 100, PodAffinityTerm: term})
	if required {
		s.ChangedAndWarn("required-unsupported", "anti-affinity is preferred, not required: before Kubernetes 1.31 required would deadlock rollouts")
	} else {
		s.Changed("preferred", "each pod prefers its own "+term.TopologyKey)
	}
}
