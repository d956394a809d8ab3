package policies

import (
	"context"

	"github.com/podtailor/podtailor/internal/facts"
	"github.com/podtailor/podtailor/internal/names"
	"github.com/podtailor/podtailor/internal/workload"
	"github.com/podtailor/podtailor/policies/internal/fit"
	"github.com/podtailor/podtailor/policies/internal/sharedclaims"
)

// Obstacle is something that keeps a workload's pods from starting.
type Obstacle struct {
	Reason string `json:"reason"`
	Cause  string `json:"cause"`
	Fix    string `json:"fix"`
}

// SharedClaim is the Reason of an Obstacle that sharedClaims may be able to remove.
const SharedClaim = "shared-claim"

const sharedClaimFix = "use ReadWriteMany, run one pod or, if the data is disposable, annotate the claim podtailor.io/data=scratch and have the workload tailored"

// Diagnose lists what may keep the pods of a workload, as it stands, from starting.
func Diagnose(ctx context.Context, w *workload.Workload, cluster facts.Cluster) []Obstacle {
	e := newEvaluation(nil, Request{Workload: w, Cluster: cluster})
	var obstacles []Obstacle
	for _, conflict := range sharedclaims.Conflicts(ctx, &e.Step) {
		obstacles = append(obstacles, Obstacle{SharedClaim, conflict, sharedClaimFix})
	}
	if misfit := fit.Check(ctx, &e.Step); misfit != nil {
		obstacles = append(obstacles, Obstacle(*misfit))
	}
	return obstacles
}

// adviseOnFit only warns, since an autoscaler may add the nodes that are missing.
func (e *evaluation) adviseOnFit(ctx context.Context, w *workload.Workload) {
	if e.skip.all {
		return
	}
	e.Workload = w
	if misfit := fit.Check(ctx, &e.Step); misfit != nil {
		e.Advise("no-fit-"+misfit.Reason, misfit.Cause+"; "+misfit.Fix)
	}
}

// adviseOnScaling speaks up when replicas rise under an unchanged template, which policy never touches.
func (e *evaluation) adviseOnScaling(ctx context.Context, w *workload.Workload) {
	before := e.req.Stored.Pods()
	if w.Pods() <= before || e.policy == nil {
		return
	}
	if _, mode := e.namespaceMode(ctx); mode == "" {
		return
	}
	e.adviseOnFit(ctx, w)
	if before < 2 && !e.skip.has(names.SharedClaims) {
		for _, conflict := range sharedclaims.Conflicts(ctx, &e.Step) {
			e.Advise("claim-now-shared", conflict+" now, and some may not start; kubectl rollout restart lets the policy decide")
		}
	}
}
