package policies

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podtailor/podtailor/internal/names"
	"github.com/podtailor/podtailor/internal/workload"
	"github.com/podtailor/podtailor/policies/internal/follow"
	"github.com/podtailor/podtailor/policies/internal/mutation"
)

// Sweep says when the sweeper deletes a finished Job.
type Sweep struct {
	Rule  string
	After time.Duration
	// Enforce is false where the sweeper only reports.
	Enforce bool
}

// SweepFor returns nil for a Job that the sweeper must leave. The rule that would have given the
// Job its TTL decides, so all of jobTTL's skips hold.
func (p *Policy) SweepFor(ctx context.Context, job *workload.Workload, namespace *corev1.Namespace) *Sweep {
	mode := namespace.Labels[names.ModeLabel]
	if p == nil || mode != names.Enforce && mode != names.Warn || skipListOf(job).has(names.JobTTL) {
		return nil
	}
	var trial *Sweep
	for r, err := range p.rulesFor(ctx, job, namespace, names.JobTTL) {
		if err != nil {
			return nil // The rule that cannot be evaluated may be the one that keeps the Job longer.
		}
		step := mutation.Step{Workload: job.Clone()}
		if r.JobTTL.Apply(ctx, &step); step.Workload.Spec.TTLSecondsAfterFinished == nil {
			continue
		}
		sweep := &Sweep{Rule: r.Name, After: r.JobTTL.After.Duration(), Enforce: mode == names.Enforce && r.Mode != names.Warn}
		switch {
		case r.Mode != names.Warn && r.JobTTL.Sweep:
			return sweep
		case r.Mode != names.Warn:
			return trial
		case r.JobTTL.Sweep && trial == nil:
			trial = sweep
		}
	}
	return trial
}

// Following says which nodes the follower labels for a DaemonSet.
type Following struct {
	Label, Value string
	// Pods is nil if there is no policy, or a condition could not be evaluated. The label then stays where it is.
	Pods   labels.Selector
	Linger time.Duration
}

// FollowingFor returns nil unless the DaemonSet selects on its follow label and a rule may match it.
// Modes and skip do not count: they decide whether it has the selector, and with the selector it
// would lose all its pods without the labels.
func (p *Policy) FollowingFor(ctx context.Context, daemonSet *workload.Workload, namespace *corev1.Namespace) *Following {
	label := follow.Label(daemonSet.Namespace, daemonSet.Name)
	if daemonSet.Pod().NodeSelector[label] != follow.LabelValue {
		return nil
	}
	if p == nil {
		return &Following{Label: label, Value: follow.LabelValue}
	}
	var first *Following
	for r, err := range p.rulesFor(ctx, daemonSet, namespace, names.Follow) {
		following := &Following{Label: label, Value: follow.LabelValue, Linger: r.Follow.LingerTime()}
		if err == nil {
			following.Pods, _ = metav1.LabelSelectorAsSelector(&r.Follow.PodLabels) // Validated by Parse.
		}
		if r.Mode != names.Warn {
			return following
		}
		first = cmp.Or(first, following)
	}
	return first
}

// rulesFor yields the rules that would run a mutation on a stored workload, and with an error those
// whose condition cannot be evaluated.
func (p *Policy) rulesFor(ctx context.Context, w *workload.Workload, namespace *corev1.Namespace, name string) iter.Seq2[*rule, error] {
	return func(yield func(*rule, error) bool) {
		record, _ := w.ReadRecord()
		on := &subject{sent: w, author: w.Strip(w, record), namespace: namespace}
		m := mutations[slices.Index(mutationNames(), name)]
		for i := range p.rules {
			r := &p.rules[i]
			if m.settings(r) == nil || r.blockingOwner(w, name) != nil {
				continue
			}
			if miss := r.check(ctx, on); (miss.reason == "" || miss.err != nil) && !yield(r, miss.err) {
				return
			}
		}
	}
}
