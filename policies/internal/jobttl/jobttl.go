// Package jobttl makes finished Jobs expire. It sets spec.ttlSecondsAfterFinished.
package jobttl

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/podtailor/podtailor/internal/workload"
	"github.com/podtailor/podtailor/policies/internal/mutation"
)

// Settings deletes Jobs some time after they finish.
type Settings struct {
	// How long a finished Job stays: a duration such as 24h, or seconds.
	After mutation.Seconds `json:"after"`
	// Also expire the Jobs of Argo CD, Flux, Helm and Terraform, which may then run them again.
	IncludeManaged bool `json:"includeManaged,omitempty"`
	// Also delete finished Jobs that have no TTL. Needs the sweeper.
	Sweep bool `json:"sweep,omitempty"`
}

// Validate implements mutation.Settings. Decoding has checked all that there is.
func (*Settings) Validate(*field.Path) field.ErrorList { return nil }

// Shadows reports whether c, in an earlier rule, leaves later nothing to do.
func (c *Settings) Shadows(later *Settings) bool { return c.IncludeManaged || !later.IncludeManaged }

// Apply implements mutation.Settings.
func (c *Settings) Apply(_ context.Context, s *mutation.Step) {
	w := s.Workload
	if w.Spec.TTLSecondsAfterFinished != nil {
		s.Skipped("already-set", "the Job has a TTL")
		return
	}
	if tool := deployTool(w); tool != "" && !c.IncludeManaged {
		s.Skipped("managed", tool+" manages the Job, and would run it again if it were deleted")
		return
	}
	w.Spec.TTLSecondsAfterFinished = ptr.To(int32(c.After))
	s.Changed("ttl", "the Job is deleted "+c.After.String()+" after it finishes")
}

var marks = []struct {
	tool                string
	annotations, labels []string
}{
	{"Helm", []string{"meta.helm.sh/release-name", "helm.sh/hook"}, nil},
	{"Flux", nil, []string{"kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"}},
	{
		"Argo CD",
		[]string{"argocd.argoproj.io/tracking-id", "argocd.argoproj.io/hook"},
		[]string{"app.kubernetes.io/instance", "argocd.argoproj.io/instance"},
	},
}

// deployTool names the tool that would make the Job again, or returns "".
func deployTool(w *workload.Workload) string {
	if w.Labels["app.kubernetes.io/managed-by"] == "Helm" {
		return "Helm"
	}
	for _, mark := range marks {
		if hasAny(w.Annotations, mark.annotations) || hasAny(w.Labels, mark.labels) {
			return mark.tool
		}
	}
	// Terraform leaves no label. kubernetes_manifest applies as "Terraform"; the typed resources get
	// their manager from the user agent, "HashiCorp/1.0 Terraform/…" or the provider's file name.
	for _, entry := range w.ManagedFields {
		if entry.Manager == "Terraform" || entry.Manager == "HashiCorp" || strings.HasPrefix(entry.Manager, "terraform-provider-") {
			return "Terraform"
		}
	}
	return ""
}

func hasAny(m map[string]string, keys []string) bool {
	for _, key := range keys {
		if _, ok := m[key]; ok {
			return true
		}
	}
	return false
}
