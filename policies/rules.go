package policies

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podtailor/podtailor/internal/decision"
	"github.com/podtailor/podtailor/internal/names"
	"github.com/podtailor/podtailor/internal/workload"
	"github.com/podtailor/podtailor/policies/internal/mutation"
)

// maxObjectBytes is etcd's default limit on a request.
const maxObjectBytes = 1536 << 10

// decideAfresh runs today's policy on a new or changed template. Where the policy is not in force,
// the record is replayed.
func (e *evaluation) decideAfresh(ctx context.Context, author *workload.Workload) *workload.Workload {
	namespace, mode := e.namespaceMode(ctx)
	on := &subject{sent: e.req.Workload, author: author, namespace: namespace}
	switch {
	case mode == "":
		return e.unaltered(author)
	case e.policy == nil:
		if e.req.Stored == nil {
			e.SkippedAndWarn("no-policy", "no valid policy is loaded, so this is stored as sent; ask your platform team to run podtailor status")
		}
		return e.unaltered(author)
	}
	e.skip.adviseOnUnknown(&e.Step)
	matched, unsure := e.matchRules(ctx, on)
	first := len(e.Decisions)
	after := e.applyContained(ctx, author, matched, unsure, mode == names.Warn)
	e.adviseOnFit(ctx, after)
	if mode == names.Warn {
		markAsTrial(e.Decisions[first:])
		return e.unaltered(author)
	}
	after.WriteRecord()
	if e.outgrowsLimits(after) {
		e.Decisions = e.Decisions[:first]
		e.SkippedAndWarn("too-large", "not tailored: the changes would take the workload past the API server's size limits; make it smaller")
		return e.unaltered(author)
	}
	return after
}

// unaltered adds nothing and removes nothing.
func (e *evaluation) unaltered(author *workload.Workload) *workload.Workload {
	if e.record == nil {
		return nil
	}
	e.replayAll(author)
	author.WriteRecord()
	e.Kept("replayed", "the record is replayed, and nothing is added or removed")
	return author
}

// namespaceMode returns a mode of "" unless the namespace has opted in.
func (e *evaluation) namespaceMode(ctx context.Context) (*corev1.Namespace, string) {
	name := e.req.Workload.Namespace
	namespace, err := e.Cluster.Namespace(ctx, name)
	if err != nil {
		e.SkippedAndWarn("look-up-failed", "not tailored: the namespace could not be read in time; deploy again to have it tailored")
		return nil, ""
	}
	if namespace == nil {
		namespace = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}}}
	}
	switch mode := namespace.Labels[names.ModeLabel]; {
	case e.req.OptedIn:
		return namespace, names.Enforce
	case mode == names.Enforce || mode == names.Warn:
		return namespace, mode
	default:
		e.Skipped("not-opted-in", "the namespace has not opted in")
		return namespace, ""
	}
}

// matchRules returns the rules that apply, and those whose condition could not be evaluated.
func (e *evaluation) matchRules(ctx context.Context, on *subject) (matched, unsure []*rule) {
	for i := range e.policy.rules {
		r := &e.policy.rules[i]
		switch miss := r.check(ctx, on); {
		case miss.reason == "":
			matched = append(matched, r)
		case miss.err != nil:
			unsure, e.Rule = append(unsure, r), r.Name
			if !e.skip.all {
				e.SkippedAndWarn("when-failed", "rule "+r.Name+" is skipped, as its when failed: "+miss.err.Error())
			}
		case e.req.Explain:
			e.Rule = r.Name
			e.Skipped(miss.reason, miss.message(on.author.Kind))
		}
	}
	e.Rule = ""
	return matched, unsure
}

// applyContained starts again without any mutation that panics, so that it leaves nothing half done.
func (e *evaluation) applyContained(ctx context.Context, author *workload.Workload, matched, unsure []*rule, trial bool) *workload.Workload {
	pass := pass{evaluation: e, matched: matched, unsure: unsure, trial: trial}
	for {
		first := len(e.Decisions)
		e.Workload = author.Clone()
		panicked := pass.run(ctx)
		if panicked {
			pass.broken, e.Decisions = append(pass.broken, e.Mutation), e.Decisions[:first]
			e.Advise("internal-error", e.Mutation+" failed with an internal error and is skipped; please report this as a bug")
		}
		if e.Rule, e.Mutation = "", ""; !panicked {
			return e.Workload
		}
	}
}

// pass is one attempt to run the matched rules.
type pass struct {
	*evaluation
	matched, unsure []*rule
	broken          []string
	trial           bool
}

func (p *pass) run(ctx context.Context) (panicked bool) {
	defer func() {
		// A panic outside a mutation would only come again, so it is not contained here.
		if p.Mutation != "" && !slices.Contains(p.broken, p.Mutation) && recover() != nil {
			panicked = true
		}
	}()
	p.replayStorage()
	p.runMutation(ctx, &unpin)
	for i := range mutations {
		p.runMutation(ctx, &mutations[i])
	}
	return false
}

// replayStorage comes before any rule: what holds the pods' data is never decided twice.
func (p *pass) replayStorage() {
	if p.record == nil {
		return
	}
	p.Workload.ReplayClaimTemplates(p.req.Stored, p.record)
	if !p.skip.has(names.SharedClaims) {
		p.Workload.ReplayVolumes(p.req.Stored, p.record)
	} else if len(p.record.Volumes) > 0 {
		p.ChangedAndWarn("claim-returned", names.SkipAnnotation+" puts the pods back on their shared claims; what is on their own disks goes with them")
	}
}

func (p *pass) runMutation(ctx context.Context, m *mutator) {
	if !slices.Contains(m.kinds, p.Workload.Kind) {
		return
	}
	p.Mutation, p.Settled, p.Undecided = m.name, nil, false
	has := func(r *rule) bool { return m.settings(r) != nil }
	enforces := func(r *rule) bool { return has(r) && r.Mode != names.Warn }
	broken := slices.Contains(p.broken, m.name)
	// Rules that only warn must not take away what they added while they were enforced.
	if p.trial || broken || slices.ContainsFunc(p.matched, has) && !slices.ContainsFunc(p.matched, enforces) {
		p.replay(m)
	}
	for _, r := range p.matched {
		if settings := m.settings(r); settings != nil && !broken {
			p.Rule = r.Name
			p.runRule(ctx, r, settings)
		}
	}
	if p.Undecided || slices.ContainsFunc(p.unsure, has) {
		p.replay(m)
	}
}

func (p *pass) replay(m *mutator) {
	if p.record != nil && !p.skip.has(m.name) {
		p.Workload.Replay(p.req.Stored, p.record, m.name)
	}
}

func (p *pass) runRule(ctx context.Context, r *rule, settings mutation.Settings) {
	switch owner := r.blockingOwner(p.Workload, p.Mutation); {
	case p.skip.has(p.Mutation):
		p.Skipped("opted-out", "the workload's "+names.SkipAnnotation+" annotation opts out")
	case owner != nil:
		p.Skipped("owned", "the workload belongs to a "+decision.Clip(owner.Kind, 63)+", and the rule has no match.owned")
	case r.Mode == names.Warn && !p.trial:
		// The rule works on a copy, so that the rules after it decide as they would without it.
		trial := p.Step
		trial.Workload, trial.Settled, trial.Decisions = p.Workload.Clone(), maps.Clone(p.Settled), nil
		settings.Apply(ctx, &trial)
		markAsTrial(trial.Decisions)
		p.Decisions = append(p.Decisions, trial.Decisions...)
	default:
		settings.Apply(ctx, &p.Step)
	}
}

func markAsTrial(decisions []decision.Decision) {
	for i := range decisions {
		d := &decisions[i]
		if d.Trial = true; d.Outcome == decision.Changed {
			d.Outcome, d.Warn = decision.WouldChange, true
		}
	}
}

// outgrowsLimits reports that our changes would have the API server refuse what it would have stored.
func (e *evaluation) outgrowsLimits(after *workload.Workload) bool {
	sent, record := e.req.Workload, after.RecordText()
	if len(record) <= len(sent.RecordText()) {
		return false
	}
	if validation.ValidateAnnotationsSize(after.Spec.Template.Meta.Annotations) != nil {
		return true
	}
	size := len(sent.Raw())
	return size > maxObjectBytes/4 && size+workload.Diff(sent, after).Size() > maxObjectBytes
}
