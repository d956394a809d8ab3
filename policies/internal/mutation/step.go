// Package mutation is the contract between the engine and each mutation.
package mutation

import (
	"context"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podtailor/podtailor/internal/decision"
	"github.com/podtailor/podtailor/internal/facts"
	"github.com/podtailor/podtailor/internal/workload"
)

// Settings is a mutation as one rule configures it.
type Settings interface {
	Validate(path *field.Path) field.ErrorList
	// Apply changes s.Workload and reports each thing that it does or declines to do. It must be
	// deterministic, and it must leave alone what the author or an earlier rule has set.
	Apply(ctx context.Context, s *Step)
}

// Step is one rule's turn on a workload.
type Step struct {
	// Workload is what the author wrote, with what earlier steps have added.
	Workload *workload.Workload
	// Stored is what the record listed before this update. It is nil at creation.
	Stored   *workload.Record
	Cluster  facts.Cluster
	Claims   *Claims
	Follower bool
	// Settled holds what an earlier rule of this mutation has decided, under the mutation's own keys.
	Settled map[string]bool
	// Undecided is set by a mutation that lacked a fact. What it added before then stays.
	Undecided bool

	Rule, Mutation string
	Decisions      []decision.Decision
}

// Settle closes a matter to later rules.
func (s *Step) Settle(key string) {
	if s.Settled == nil {
		s.Settled = map[string]bool{}
	}
	s.Settled[key] = true
}

// Changed reports a change that needs no attention.
func (s *Step) Changed(reason, message string) { s.report(decision.Changed, reason, message, false) }

// ChangedAndWarn reports a change that the author must know of.
func (s *Step) ChangedAndWarn(reason, message string) {
	s.report(decision.Changed, reason, message, true)
}

// Skipped reports that there was nothing to do.
func (s *Step) Skipped(reason, message string) { s.report(decision.Skipped, reason, message, false) }

// SkippedAndWarn reports that something could not be done safely, and what the author should do.
func (s *Step) SkippedAndWarn(reason, message string) {
	s.report(decision.Skipped, reason, message, true)
}

// Kept reports that earlier work stands.
func (s *Step) Kept(reason, message string) { s.report(decision.Kept, reason, message, false) }

// Advise warns of something beside the change.
func (s *Step) Advise(reason, message string) { s.report(decision.Advice, reason, message, true) }

func (s *Step) report(outcome decision.Outcome, reason, message string, warn bool) {
	s.Decisions = append(s.Decisions, decision.Decision{
		Rule: s.Rule, Mutation: s.Mutation, Outcome: outcome, Reason: reason, Message: message, Warn: warn,
	})
}

// NoOwnPods explains why Workload.OwnPods failed, to follow "not spread: " or the like.
const NoOwnPods = "its pods cannot be singled out; give it a selector or, before Kubernetes 1.31, a name"
