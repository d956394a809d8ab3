package policies

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podtailor/podtailor/internal/names"
	"github.com/podtailor/podtailor/internal/workload"
)

// update returns nil to admit the workload as it was sent.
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
	if e.isUndo() {
		e.Kept("other-revision", "an earlier revision is admitted as it is")
		return w.Acceptable(stored, e.record)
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

// isUndo recognises `kubectl rollout undo` to a revision with the same record, or with none.
// An earlier undo's entry also changes when another client takes its fields, but only the entry of
// the client that is writing gets a new time.
func (e *evaluation) isUndo() bool {
	if e.req.Manager != "" {
		return false
	}
	undo, stored := false, e.req.Stored.ManagedFields
	for _, entry := range e.req.Workload.ManagedFields {
		at := slices.IndexFunc(stored, func(old metav1.ManagedFieldsEntry) bool {
			return old.Manager == entry.Manager && old.Operation == entry.Operation && old.Subresource == entry.Subresource && old.Time.Equal(entry.Time)
		})
		if fromUndo(entry) {
			undo = at < 0 || !equality.Semantic.DeepEqual(entry.FieldsV1, stored[at].FieldsV1)
		} else if at < 0 {
			return false
		}
	}
	return undo
}

// fromUndo relies on undo being the one kubectl command that changes a template and names no field
// manager, so that the API server uses the program's name.
func fromUndo(entry metav1.ManagedFieldsEntry) bool {
	return strings.TrimSuffix(entry.Manager, ".exe") == "kubectl" && entry.Operation == metav1.ManagedFieldsOperationUpdate && entry.Subresource == ""
}

// recordIsInManifest reports a client that applies render's output. Today's policy must leave that
// alone, or the client's next apply would undo it and roll the pods again.
func (e *evaluation) recordIsInManifest() bool {
	w := e.req.Workload
	if e.record == nil || w.RecordText() == "" {
		return false
	}
	for _, owner := range w.RecordOwners() {
		if owner.Manager == e.req.Manager && !fromUndo(owner) {
			return w.Missing(e.record) == 0
		}
	}
	return false
}

// keepStored puts every recorded part back, and the record as it stands. It looks nothing up.
func (e *evaluation) keepStored(author *workload.Workload) *workload.Workload {
	if stored, r := e.req.Stored, e.record; r != nil {
		author.ReplayClaimTemplates(stored, r)
		author.ReplayVolumes(stored, r)
		for i := range mutations {
			author.Replay(stored, r, mutations[i].name)
		}
	}
	if text, ok := e.req.Stored.Spec.Template.Meta.Annotations[names.RecordAnnotation]; ok {
		author.SetRecordText(text)
	}
	e.Kept("unchanged", "the stored template stays as it is")
	return author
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
