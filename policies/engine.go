package policies

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	if record != nil && w.RecordFits(record) {
		e.Kept("already-tailored", "the workload has been tailored already")
		return nil
	}
	return e.decideAfresh(ctx, w.Strip(w, record))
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

func (e *evaluation) update(ctx context.Context) *workload.Workload {
	w, stored := e.req.Workload, e.req.Stored
	if w.DeletionTimestamp != nil || stored.DeletionTimestamp != nil {
		e.Skipped("deleting", "the workload is being deleted")
		return nil
	}
	var usable bool
	if e.record, usable = e.readRecord(stored); !usable {
		return nil
	}
	if e.Stored = e.record; e.Stored == nil {
		e.Stored = &workload.Record{}
	}
	if w.Kind == workload.Job {
		// Policy runs at a Job's creation only: its template is immutable, but for Kueue's edits.
		return e.noteRestored(e.keepStored(w.Strip(stored, e.record)))
	}
	if w.RecordText() != stored.RecordText() {
		if incoming, usable := e.readRecord(w); incoming != nil || !usable {
			return e.otherRecord(incoming)
		}
	}
	author := w.Strip(stored, e.record)
	switch {
	case !e.req.Rollout && e.sameAsStored(author):
		after := e.noteRestored(e.keepStored(author))
		e.adviseOnScaling(ctx, after)
		return after
	case e.recordIsInManifest():
		e.Kept("already-tailored", "the manifest carries its own record")
		return w.Acceptable(stored, e.record)
	default:
		return e.noteRestored(e.decideAfresh(ctx, author))
	}
}

// sameAsStored reports that the author has changed neither the pod template nor the skip annotation.
func (e *evaluation) sameAsStored(author *workload.Workload) bool {
	stored := e.req.Stored
	return author.Annotations[names.SkipAnnotation] == stored.Annotations[names.SkipAnnotation] &&
		workload.SameTemplate(author, stored.Strip(stored, e.record))
}

// otherRecord handles a record that is not the stored one. A client's is an earlier revision or
// render's work. One that no client sent is ours, from earlier in this request: if another webhook
// has since put back its sidecar, the author turns out to have changed nothing.
func (e *evaluation) otherRecord(incoming *workload.Record) *workload.Workload {
	w := e.req.Workload
	if incoming != nil && len(w.ManagedFields) > 0 && len(w.RecordOwners()) == 0 {
		if author := w.Strip(w, incoming); e.sameAsStored(author) {
			return e.keepStored(author)
		}
	}
	e.Kept("other-revision", "the template brings its own record, and is admitted as it is")
	return w.Acceptable(e.req.Stored, e.record)
}

// recordIsInManifest reports a client that applies render's output. Today's policy must leave that
// alone, or the client's next apply would undo it and roll the pods again.
func (e *evaluation) recordIsInManifest() bool {
	w := e.req.Workload
	if e.record == nil || w.RecordText() == "" {
		return false
	}
	for _, owner := range w.RecordOwners() {
		// `rollout undo` leaves an Update entry under the name that kubectl applies with.
		undo := owner.Manager == "kubectl" && owner.Operation == metav1.ManagedFieldsOperationUpdate
		if owner.Manager == e.req.Manager && !undo {
			return w.Missing(e.record) == 0
		}
	}
	return false
}

// keepStored puts every recorded part back, and the record as it stands. It looks nothing up.
func (e *evaluation) keepStored(author *workload.Workload) *workload.Workload {
	e.replayAll(author)
	if text, ok := e.req.Stored.Spec.Template.Meta.Annotations[names.RecordAnnotation]; ok {
		author.SetRecordText(text)
	}
	e.Kept("unchanged", "the stored template stays as it is")
	return author
}

func (e *evaluation) replayAll(w *workload.Workload) {
	if e.record == nil {
		return
	}
	w.ReplayClaimTemplates(e.req.Stored, e.record)
	w.ReplayVolumes(e.req.Stored, e.record)
	for i := range mutations {
		w.Replay(e.req.Stored, e.record, mutations[i].name)
	}
}

// noteRestored warns someone who removed a part by hand. An apply drops parts too, by overwriting
// the author's lists, so the client has to tell the two apart.
func (e *evaluation) noteRestored(after *workload.Workload) *workload.Workload {
	w := e.req.Workload
	switch e.req.Manager {
	case "", "kubectl-edit", "kubectl-patch", "kubectl-replace":
		if e.record == nil || w.RecordText() == "" {
			break
		}
		if missing := w.Missing(e.record); missing > 0 && after.Missing(e.record) < missing {
			e.Advise("restored", "what you removed was podtailor's, and is back; to opt out, annotate the workload "+names.SkipAnnotation)
		}
	}
	return after
}
