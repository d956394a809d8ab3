package audit

import (
	"slices"
	"strings"

	"github.com/podtailor/podtailor/internal/decision"
	"github.com/podtailor/podtailor/internal/names"
	"github.com/podtailor/podtailor/internal/workload"
)

func describe(r *workload.Record) Finding {
	finding := Finding{
		State: Tailored, Reason: "record", Cause: strings.Join(slices.Compact(parts(r)), ", "),
		Fix: "none needed; " + names.SkipAnnotation + " opts out",
	}
	if len(r.Volumes)+len(r.VolumeClaimTemplates) > 0 {
		finding.Reason, finding.Fix = "storage-converted", "before uninstalling podtailor, copy this storage into the manifest"
	}
	return finding
}

// parts has one phrase for each item of a record, which may be nil. Equal phrases stand together.
func parts(r *workload.Record) (phrases []string) {
	if r == nil {
		return nil
	}
	add := func(phrase string, count int) { phrases = append(phrases, slices.Repeat([]string{phrase}, count)...) }
	for _, v := range r.Volumes {
		add("claim "+decision.Quote(v.Claim.ClaimName)+" is replaced by "+v.To, 1)
	}
	for _, name := range r.VolumeClaimTemplates {
		add("volume "+decision.Quote(name)+" is a claim per replica", 1)
	}
	add("pod affinity added", len(r.PodAffinity))
	add("anti-affinity added", len(r.AntiAffinityRequired)+len(r.AntiAffinityPreferred))
	add("ZooKeeper ids set", len(r.InitContainers))
	add("DNS search domain added", len(r.Searches))
	add("node selector added", len(r.NodeSelector))
	add("node affinity added", len(r.NodeAffinityRequired)+len(r.NodeAffinityPreferred))
	add("toleration added", len(r.Tolerations))
	add("topology spread added", len(r.TopologySpread))
	add("nodeName dropped", min(len(r.NodeName), 1))
	return phrases
}

// droppedParts lists the kinds of item that after has fewer of.
func droppedParts(before, after *workload.Record) []string {
	dropped := parts(before)
	for _, phrase := range parts(after) {
		if at := slices.Index(dropped, phrase); at >= 0 {
			dropped = slices.Delete(dropped, at, at+1)
		}
	}
	return slices.Compact(dropped)
}
