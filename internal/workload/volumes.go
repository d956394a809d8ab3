package workload

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// ConvertedVolume records a volume's original source and the kind of source that replaced it.
type ConvertedVolume struct {
	Name  string                                   `json:"name"`
	Claim corev1.PersistentVolumeClaimVolumeSource `json:"from"`
	To    string                                   `json:"to"`
}

const (
	toEphemeral = "ephemeral"
	toEmptyDir  = "emptyDir"
)

// Volume finds a volume of the pod template by name.
func (w *Workload) Volume(name string) *corev1.Volume {
	volumes := w.Pod().Volumes
	for i := range volumes {
		if volumes[i].Name == name {
			return &volumes[i]
		}
	}
	return nil
}

// HasClaimTemplate reports whether a volumeClaimTemplates entry provides, or shadows, a volume.
func (w *Workload) HasClaimTemplate(name string) bool {
	for i := range w.Spec.VolumeClaimTemplates {
		if w.Spec.VolumeClaimTemplates[i].Name == name {
			return true
		}
	}
	return false
}

// ClaimVolumes returns the volumes through which pods mount a claim by name.
func (w *Workload) ClaimVolumes() []*corev1.Volume {
	var mounted []*corev1.Volume
	volumes := w.Pod().Volumes
	for i := range volumes {
		if volumes[i].PersistentVolumeClaim != nil && !w.HasClaimTemplate(volumes[i].Name) {
			mounted = append(mounted, &volumes[i])
		}
	}
	return mounted
}

// Convert gives one of w's ClaimVolumes an ephemeral or emptyDir source.
func (w *Workload) Convert(volume *corev1.Volume, source corev1.VolumeSource) {
	converted := ConvertedVolume{Name: volume.Name, Claim: *volume.PersistentVolumeClaim, To: toEmptyDir}
	if source.Ephemeral != nil {
		converted.To = toEphemeral
	}
	w.record.Volumes = append(w.record.Volumes, converted)
	volume.VolumeSource = source
}

// split separates the source that the conversion wrote from any other.
func (c *ConvertedVolume) split(source corev1.VolumeSource) (ours, others corev1.VolumeSource) {
	if c.To == toEphemeral {
		ours.Ephemeral, source.Ephemeral = source.Ephemeral, nil
	} else {
		ours.EmptyDir, source.EmptyDir = source.EmptyDir, nil
	}
	return ours, source
}

// eachConverted visits the volumes of w that r lists, with the source that stored has for each.
func (w *Workload) eachConverted(stored *Workload, r *Record, visit func(*corev1.Volume, *ConvertedVolume, corev1.VolumeSource)) {
	if len(r.Volumes) == 0 {
		return
	}
	mine, theirs := w.volumesByName(), stored.volumesByName()
	for i := range r.Volumes {
		c := &r.Volumes[i]
		if volume, was := mine[c.Name], theirs[c.Name]; volume != nil && was != nil {
			source, _ := c.split(was.VolumeSource)
			visit(volume, c, source)
		}
	}
}

func (w *Workload) volumesByName() map[string]*corev1.Volume {
	volumes := w.Pod().Volumes
	byName := make(map[string]*corev1.Volume, len(volumes))
	for i := range volumes {
		byName[volumes[i].Name] = &volumes[i]
	}
	return byName
}

// dropSecondSources undoes server-side apply's merge of the author's source with ours.
func (w *Workload) dropSecondSources(stored *Workload, r *Record) {
	w.eachConverted(stored, r, func(volume *corev1.Volume, c *ConvertedVolume, _ corev1.VolumeSource) {
		if _, others := c.split(volume.VolumeSource); others != (corev1.VolumeSource{}) {
			volume.VolumeSource = others
		}
	})
}

func (w *Workload) stripVolumes(stored *Workload, r *Record) {
	w.dropSecondSources(stored, r)
	w.eachConverted(stored, r, func(volume *corev1.Volume, c *ConvertedVolume, ours corev1.VolumeSource) {
		if ours != (corev1.VolumeSource{}) && equal(&volume.VolumeSource, &ours) {
			volume.VolumeSource = corev1.VolumeSource{PersistentVolumeClaim: &c.Claim}
		}
	})
}

// ReplayVolumes converts each volume as stored has it, unless the author has changed its source.
func (w *Workload) ReplayVolumes(stored *Workload, r *Record) {
	devices := map[string]bool{}
	for c := range w.Containers() {
		for _, device := range c.VolumeDevices {
			devices[device.Name] = true
		}
	}
	w.eachConverted(stored, r, func(volume *corev1.Volume, c *ConvertedVolume, ours corev1.VolumeSource) {
		unchanged := volume.PersistentVolumeClaim != nil && *volume.PersistentVolumeClaim == c.Claim
		if unchanged && (ours.Ephemeral != nil || ours.EmptyDir != nil && !devices[c.Name]) {
			w.Convert(volume, ours)
		}
	})
}

func (p *Patch) volumes(before, after []corev1.Volume) {
	for i := range before {
		was, now := &before[i], &after[i]
		if was.VolumeSource == now.VolumeSource {
			continue
		}
		path := podPath + "/volumes/" + strconv.Itoa(i)
		patchMember(p, path+"/persistentVolumeClaim", was.PersistentVolumeClaim, now.PersistentVolumeClaim)
		patchMember(p, path+"/"+toEphemeral, was.Ephemeral, now.Ephemeral)
		patchMember(p, path+"/"+toEmptyDir, was.EmptyDir, now.EmptyDir)
	}
}
