// Package sharedclaims repairs workloads whose pods share a claim that only one node can mount.
//
// It changes volumes[].persistentVolumeClaim, volumeClaimTemplates and required pod affinity.
// It never changes a claim.
package sharedclaims

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podtailor/podtailor/internal/workload"
	"github.com/podtailor/podtailor/policies/internal/mutation"
)

const (
	auto       = "auto"
	ephemeral  = "ephemeral"
	perReplica = "perReplica"
	colocate   = "colocate"
	emptyDir   = "emptyDir"
)

// Settings repairs pods that share a ReadWriteOnce claim.
type Settings struct {
	// What to do with a shared claim. Default: auto, which moves no data.
	Strategy string `json:"strategy,omitempty" jsonschema:"enum=auto,enum=ephemeral,enum=perReplica,enum=colocate,enum=emptyDir"`
	// Globs that narrow the rule to some claims.
	Claims mutation.Globs `json:"claims,omitempty"`
	// The class of the per-pod claims. Default: the claim's.
	StorageClassName string `json:"storageClassName,omitempty"`
	// The size of each per-pod volume. Default: the claim's.
	Size *resource.Quantity `json:"size,omitempty"`
}

// Validate implements mutation.Settings.
func (c *Settings) Validate(path *field.Path) field.ErrorList {
	errs := c.Claims.Validate(path.Child("claims"))
	if c.StorageClassName != "" {
		errs = append(errs, mutation.Invalid(path.Child("storageClassName"), c.StorageClassName, validation.IsDNS1123Subdomain(c.StorageClassName))...)
	}
	if c.Size != nil && c.Size.Sign() <= 0 {
		errs = append(errs, field.Invalid(path.Child("size"), c.Size.String(), "must be more than 0"))
	}
	return errs
}

// Shadows reports whether c, in an earlier rule, leaves later nothing to do. Only auto settles every
// claim; a named strategy passes some on.
func (c *Settings) Shadows(later *Settings) bool {
	return c.Claims == nil && (c.isAuto() || c.Strategy == later.Strategy)
}

func (c *Settings) isAuto() bool { return c.Strategy == "" || c.Strategy == auto }

// Apply implements mutation.Settings.
func (c *Settings) Apply(ctx context.Context, s *mutation.Step) {
	adviseOnLateKeep(ctx, s)
	uses := usesOf(s.Workload)
	if len(uses) == 0 {
		s.Skipped("no-claims", "the pods mount no claim by name")
	}
	for _, u := range uses {
		switch {
		case !c.Claims.Match(u.name):
			s.Skipped("claim-not-listed", u.say("is not among the rule's claims"))
		case s.Settled[u.name]:
			s.Skipped("earlier-rule", u.say("was decided by an earlier rule"))
		case !u.lookUp(ctx, s):
			s.Settle(u.name)
		case c.isAuto():
			s.Settle(u.name)
			c.applyAuto(ctx, s, u)
		default:
			c.applyNamed(ctx, s, u)
		}
	}
}

// applyAuto takes the first case that fits. Only a claim that says scratch, or that nothing has
// used, lets a Deployment or StatefulSet move.
func (c *Settings) applyAuto(ctx context.Context, s *mutation.Step, u *use) {
	w := s.Workload
	creating := s.Stored == nil
	switch {
	case u.scratch() && u.movable(s):
		c.convert(ctx, s, u, ephemeral)
	case !u.shared(w):
		notShared(s, u)
	case u.scratch() && !creating:
		keepTogether(s, u, "recreate the StatefulSet to give each a disk")
	case u.keep() || u.readOnly || u.static() || !u.movable(s) && creating:
		keepTogether(s, u, "")
	case w.Kind == workload.Job && (u.unused() || w.NeedsDistinctNodes() && !u.reachableFromAnyNode()):
		c.convert(ctx, s, u, ephemeral)
	case w.Kind == workload.StatefulSet && creating && (u.unused() || u.replicaClaimsExist(ctx, s)):
		c.convert(ctx, s, u, perReplica)
	default:
		keepTogether(s, u, "if it is disposable, annotate it podtailor.io/data=scratch")
	}
}

// applyNamed leaves unsettled what its strategy does not apply to, for a later rule to take.
func (c *Settings) applyNamed(ctx context.Context, s *mutation.Step, u *use) {
	w := s.Workload
	switch {
	case !u.shared(w):
		s.Skipped("not-shared", u.say("is not shared"))
		return
	case c.Strategy == colocate:
		keepTogether(s, u, "")
	case u.keep():
		s.Skipped("claim-kept", u.say("is annotated keep"))
		return
	case u.readOnly:
		s.Skipped("read-only", u.say("is mounted read-only"))
		return
	case c.Strategy == perReplica && w.Kind != workload.StatefulSet:
		s.Skipped("not-a-statefulset", "perReplica serves only StatefulSets")
		return
	case c.Strategy == emptyDir && u.block():
		s.SkippedAndWarn("block-volume", u.say("is a block device, which emptyDir cannot replace; use strategy ephemeral"))
		return
	case len(u.volumes) > 1:
		s.SkippedAndWarn("mounted-twice", u.say("is not converted, as two volumes name it; mount one volume twice instead"))
		return
	case !u.movable(s):
		s.SkippedAndWarn("in-use", u.say(fmt.Sprintf("stays: an update never moves pods off their data; recreate the %s to convert it", w.Kind)))
		return
	default:
		c.convert(ctx, s, u, c.Strategy)
	}
	s.Settle(u.name)
}

func notShared(s *mutation.Step, u *use) {
	w := s.Workload
	if u.singleNode() && w.Pods() == 1 && w.Surges() && (u.singlePod() || !u.safeWithoutAffinity(w)) {
		s.SkippedAndWarn("surge", u.say("can hang a rollout, as the new pod starts while the old one holds it; use strategy Recreate"))
		return
	}
	s.Skipped("not-shared", u.say("is not shared"))
}

// Conflicts describes each claim that some of the workload's pods may be unable to mount.
func Conflicts(ctx context.Context, s *mutation.Step) []string {
	var conflicts []string
	quiet, w := *s, s.Workload
	quiet.Decisions = nil
	for _, u := range usesOf(w) {
		switch {
		case w.Pods() < 2 || !u.lookUp(ctx, &quiet) || !u.shared(w):
		case u.singlePod():
			conflicts = append(conflicts, fmt.Sprintf("%d pods share ReadWriteOncePod %s", w.Pods(), u.label()))
		case !u.safeWithoutAffinity(w) || w.MustSpread() && !u.reachableFromAnyNode():
			conflicts = append(conflicts, fmt.Sprintf("%d pods share ReadWriteOnce %s", w.Pods(), u.label()))
		}
	}
	return conflicts
}
