package policies

import (
	"context"
	"maps"
	"slices"

	"github.com/podtailor/podtailor/internal/decision"
	"github.com/podtailor/podtailor/internal/names"
	"github.com/podtailor/podtailor/internal/workload"
	"github.com/podtailor/podtailor/policies/internal/mutation"
)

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
	p.replayStorage(ctx, p.Workload)
	p.runMutation(ctx, &unpin)
	// A dropped nodeName comes back only from the manifest: its author may have removed it since.
	if p.req.Workload.Pod().NodeName == "" {
		p.Workload.Pod().NodeName = ""
	}
	for i := range mutations {
		p.runMutation(ctx, &mutations[i])
	}
	return false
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
		p.replay(p.Workload, m)
	}
	for _, r := range p.matched {
		if settings := m.settings(r); settings != nil && !broken {
			p.Rule = r.Name
			p.runRule(ctx, r, settings)
		}
	}
	if p.Undecided || slices.ContainsFunc(p.unsure, has) {
		p.replay(p.Workload, m)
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
