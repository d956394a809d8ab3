package policies

import (
	"github.com/podtailor/podtailor/internal/names"
	"github.com/podtailor/podtailor/internal/workload"
	"github.com/podtailor/podtailor/policies/internal/antiaffinity"
	"github.com/podtailor/podtailor/policies/internal/follow"
	"github.com/podtailor/podtailor/policies/internal/jobttl"
	"github.com/podtailor/podtailor/policies/internal/mutation"
	"github.com/podtailor/podtailor/policies/internal/placement"
	"github.com/podtailor/podtailor/policies/internal/sharedclaims"
	"github.com/podtailor/podtailor/policies/internal/zookeeper"
)

var replicated = []string{workload.Job, workload.Deployment, workload.StatefulSet}

// mutations is every mutation, in the order they run.
var mutations = []mutator{
	newMutator(names.SharedClaims, replicated, func(r *rule) *sharedclaims.Settings { return r.SharedClaims }),
	newMutator(names.AntiAffinity, replicated, func(r *rule) *antiaffinity.Settings { return r.AntiAffinity }),
	newMutator(names.JobTTL, []string{workload.Job}, func(r *rule) *jobttl.Settings { return r.JobTTL }),
	newMutator(names.ZooKeeper, []string{workload.StatefulSet}, func(r *rule) *zookeeper.Settings { return r.ZooKeeper }),
	newMutator(names.Placement, replicated, func(r *rule) *placement.Settings { return r.Placement }),
	newMutator(names.Follow, []string{workload.DaemonSet}, func(r *rule) *follow.Settings { return r.Follow }),
}

// unpin is the part of placement that runs before the mutations.
var unpin = mutator{name: names.Placement, kinds: replicated, settings: func(r *rule) mutation.Settings {
	if r.Placement == nil || !r.Placement.DropNodeName {
		return nil
	}
	return placement.Unpin{Settings: r.Placement}
}}

type mutator struct {
	name  string
	kinds []string
	// settings returns nil for a rule without this mutation.
	settings func(*rule) mutation.Settings
	// shadows reports whether the earlier rule's settings leave the later one's nothing to do.
	shadows func(earlier, later *rule) bool
}

func newMutator[T any, S interface {
	*T
	mutation.Settings
	Shadows(later *T) bool
}](name string, kinds []string, of func(*rule) S) mutator {
	return mutator{
		name: name, kinds: kinds,
		settings: func(r *rule) mutation.Settings {
			if settings := of(r); settings != nil {
				return settings
			}
			return nil
		},
		shadows: func(earlier, later *rule) bool { return of(earlier) != nil && of(earlier).Shadows(of(later)) },
	}
}

func mutationNames() []string {
	all := make([]string, len(mutations))
	for i, m := range mutations {
		all[i] = m.name
	}
	return all
}
