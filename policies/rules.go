package policies

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podtailor/podtailor/internal/names"
	"github.com/podtailor/podtailor/internal/workload"
)

// maxObjectBytes is etcd's default limit on a request.
const maxObjectBytes = 1536 << 10

// decideAfresh runs today's policy on a new or changed template. Where the policy is not in force,
// the record is replayed.
func (e *evaluation) decideAfresh(ctx context.Context, author *workload.Workload) *workload.Workload {
	namespace, mode := e.namespaceMode(ctx)
	on := &subject{sent: e.req.Workload, author: author, namespace: namespace}
	if e.record != nil && len(e.stayConverted(ctx)) < len(e.record.Volumes) {
		e.ChangedAndWarn("claim-returned", names.SkipAnnotation+" puts the pods back on their shared claims; what is on their own disks goes with them")
	}
	switch {
	case mode == "":
		return e.unaltered(ctx, author)
	case e.policy == nil:
		if e.req.Stored == nil {
			e.SkippedAndWarn("no-policy", "no valid policy is loaded, so this is stored as sent; ask your platform team to run podtailor status")
		}
		return e.unaltered(ctx, author)
	}
	author.NamespaceLabels = namespace.Labels
	e.skip.adviseOnUnknown(&e.Step)
	matched, unsure := e.matchRules(ctx, on)
	first := len(e.Decisions)
	after := e.applyContained(ctx, author, matched, unsure, mode == names.Warn)
	e.adviseOnFit(ctx, after)
	if mode == names.Warn {
		markAsTrial(e.Decisions[first:])
		return e.unaltered(ctx, author)
	}
	after.WriteRecord()
	if e.outgrowsLimits(after) {
		e.Decisions = e.Decisions[:first]
		e.SkippedAndWarn("too-large", "not tailored: the changes would take the workload past the API server's size limits; make it smaller")
		return e.unaltered(ctx, author)
	}
	return after
}

// unaltered adds nothing, and removes only what the author opts out of.
func (e *evaluation) unaltered(ctx context.Context, author *workload.Workload) *workload.Workload {
	if e.record == nil {
		return nil
	}
	e.replayStorage(ctx, author)
	for i := range mutations {
		e.replay(author, &mutations[i])
	}
	author.WriteRecord()
	e.Kept("replayed", "the policy is not in force here, so the record is replayed")
	return author
}

// replayStorage comes before any rule: what holds the pods' data is never decided twice.
func (e *evaluation) replayStorage(ctx context.Context, w *workload.Workload) {
	if e.record == nil {
		return
	}
	w.ReplayClaimTemplates(e.req.Stored, e.record)
	w.ReplayVolumes(e.req.Stored, &workload.Record{Volumes: e.stayConverted(ctx)})
}

// stayConverted is every converted volume, unless the author opts out. Then it is those with no
// claim to go back to, as when the manifest has taken the conversion over and dropped the claim.
func (e *evaluation) stayConverted(ctx context.Context) []workload.ConvertedVolume {
	if !e.skip.has(names.SharedClaims) {
		return e.record.Volumes
	}
	asked := map[string]bool{}
	for _, volume := range e.req.Workload.ClaimVolumes() {
		asked[volume.Name] = true
	}
	return slices.DeleteFunc(slices.Clone(e.record.Volumes), func(v workload.ConvertedVolume) bool {
		claim, _ := e.claims.Get(ctx, v.Claim.ClaimName)
		return asked[v.Name] || claim != nil
	})
}

func (e *evaluation) replay(w *workload.Workload, m *mutator) {
	if e.record != nil && !e.skip.has(m.name) {
		w.Replay(e.req.Stored, e.record, m.name)
	}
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
