package policies

import (
	"context"
	"errors"

	"github.com/podtailor/podtailor/internal/decision"
	"github.com/podtailor/podtailor/internal/facts"
	"github.com/podtailor/podtailor/internal/names"
	"github.com/podtailor/podtailor/internal/workload"
	"github.com/podtailor/podtailor/policies/internal/mutation"
)

// Request is a workload to decide on. The engine changes nothing in it.
type Request struct {
	Workload *workload.Workload
	// Stored is the workload before an update, and nil at creation.
	Stored  *workload.Workload
	Cluster facts.Cluster
	// Manager is the field manager of the client that sent the update, if it named one.
	Manager string
	// Follower says that the follower runs.
	Follower bool
	// OptedIn treats the namespace as labelled enforce.
	OptedIn bool
	// Rollout treats an update as a change to the pod template, even if it is none.
	Rollout bool
	// Explain also reports the rules that do not match.
	Explain bool
}

// Result is what to change, and why.
type Result struct {
	Patch     workload.Patch
	Decisions []decision.Decision
	// Record is the record annotation that the workload has once it is patched.
	Record string
}

// Tailor decides on one creation or update. It never refuses a workload. p may be nil: then records
// are replayed and nothing is added.
func (p *Policy) Tailor(ctx context.Context, req Request) Result {
	e := newEvaluation(p, req)
	var after *workload.Workload
	switch {
	case len(req.Workload.Pod().Containers) == 0:
		e.Skipped("no-containers", "the pod template has no containers, which the API server will refuse")
	case req.Stored == nil:
		after = e.create(ctx)
	default:
		after = e.update(ctx)
	}
	if after == nil {
		return Result{Decisions: e.Decisions, Record: req.Workload.RecordText()}
	}
	return Result{Patch: workload.Diff(req.Workload, after), Decisions: e.Decisions, Record: after.RecordText()}
}

// evaluation is the state of one call of Tailor.
type evaluation struct {
	mutation.Step
	policy *Policy
	req    Request
	// record is the stored workload's, or nil.
	record *workload.Record
	skip   skipList
	claims mutation.Claims
}

func newEvaluation(p *Policy, req Request) *evaluation {
	e := &evaluation{policy: p, req: req, skip: skipListOf(req.Workload)}
	e.claims = mutation.Claims{Cluster: req.Cluster, Namespace: req.Workload.Namespace}
	e.Step = mutation.Step{
		Workload: req.Workload, Cluster: req.Cluster, Claims: &e.claims, Follower: req.Follower,
		Decisions: make([]decision.Decision, 0, 6),
	}
	return e
}

func (e *evaluation) create(ctx context.Context) *workload.Workload {
	w := e.req.Workload
	record, usable := e.readRecord(w)
	if !usable {
		return nil
	}
	if record == nil {
		return e.decideAfresh(ctx, w.Strip(w, nil))
	}
	e.Kept("already-tailored", "the workload has been tailored already")
	if !w.RecordFits(record) {
		e.Advise("copied-record", "this was tailored under another name or labels, and its terms miss its own pods; deploy the original manifest")
	}
	return nil
}

// readRecord treats a damaged record as none. One from a newer release is not usable: the workload
// is then left alone.
func (e *evaluation) readRecord(w *workload.Workload) (record *workload.Record, usable bool) {
	record, err := w.ReadRecord()
	switch {
	case errors.Is(err, workload.ErrNewerRecord):
		e.SkippedAndWarn("newer-record", "left alone: a newer podtailor wrote its "+names.RecordAnnotation+" annotation; upgrade podtailor")
		return nil, false
	case err != nil:
		e.Advise("damaged-record", "the "+names.RecordAnnotation+" annotation is damaged and is ignored; do not edit it by hand")
	}
	return record, true
}
