package workload

import (
	"cmp"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Operation is one step of a JSON patch: "add", which also replaces an object's member, or "remove".
type Operation struct {
	Op    string
	Path  jsontext.Pointer
	Value jsontext.Value
}

// Patch is a JSON patch (RFC 6902).
type Patch []Operation

// Diff returns the patch from before, as decoded, to after, which derives from it.
func Diff(before, after *Workload) Patch {
	p := make(Patch, 0, 8)
	created := after.present &^ before.present
	if created&metadata != 0 {
		p.add(metadataPath, []byte("{}"))
	}
	p.stringMap(metadataPath+"/annotations", before.Spec.Template.Meta.Annotations, after.Spec.Template.Meta.Annotations)
	for i := range podParents {
		if created&podParents[i].bit != 0 {
			p.add(podParents[i].path, []byte("{}"))
		}
	}
	was, now := before.Pod(), after.Pod()
	p.volumes(was.Volumes, now.Volumes)
	for _, list := range podLists {
		list.patch(&p, before, after)
	}
	ClaimTemplates.patch(&p, before, after)
	p.stringMap(podPath+"/nodeSelector", was.NodeSelector, now.NodeSelector)
	if was.NodeName != "" && now.NodeName == "" {
		p.remove(podPath + "/nodeName")
	}
	patchMember(&p, "/spec/ttlSecondsAfterFinished", before.Spec.TTLSecondsAfterFinished, after.Spec.TTLSecondsAfterFinished)
	p.prune(before.raw, before.present&^after.present)
	return p
}

// JSON encodes the patch.
func (p Patch) JSON() []byte {
	text := append(make([]byte, 0, p.Size()), '[')
	for i, op := range p {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(append(text, `{"op":"`...), op.Op...), `","path":`...)
		text, _ = jsontext.AppendQuote(text, op.Path) // Fails only on invalid UTF-8, which Decode refuses.
		if op.Value != nil {
			text = append(append(text, `,"value":`...), op.Value...)
		}
		text = append(text, '}')
	}
	return append(text, ']')
}

// Size is a little more than the length of the patch's JSON.
func (p Patch) Size() int {
	size := len("[]")
	for _, op := range p {
		size += len(`{"op":"remove","path":"","value":},`) + len(op.Path) + len(op.Value)
	}
	return size
}

func (p *Patch) add(path string, value []byte) {
	*p = append(*p, Operation{Op: "add", Path: jsontext.Pointer(path), Value: value})
}

func (p *Patch) remove(path string) {
	*p = append(*p, Operation{Op: "remove", Path: jsontext.Pointer(path)})
}

func patchMember[T any](p *Patch, path string, was, now *T) {
	switch {
	case was == now:
	case now == nil:
		p.remove(path)
	case was == nil || !equal(was, now):
		p.add(path, encode(now))
	}
}

func (p *Patch) stringMap(path string, was, now map[string]string) {
	switch {
	case maps.Equal(was, now):
	case len(was) == 0:
		p.add(path, encode(now))
	case len(now) == 0:
		p.remove(path)
	default:
		start := len(*p)
		for key, value := range now {
			if old, ok := was[key]; !ok || old != value {
				p.add(string(jsontext.Pointer(path).AppendToken(key)), encode(value))
			}
		}
		for key := range was {
			if _, ok := now[key]; !ok {
				p.remove(string(jsontext.Pointer(path).AppendToken(key)))
			}
		}
		slices.SortFunc((*p)[start:], func(a, b Operation) int { return cmp.Compare(a.Path, b.Path) })
	}
}

// prune removes emptied parents, except those that hold a field newer than these Go types.
func (p *Patch) prune(raw []byte, emptied parentSet) {
	var kept parentSet
	for i := len(podParents) - 1; i >= 0; i-- {
		parent := &podParents[i]
		switch {
		case emptied&parent.bit == 0:
		case kept&parent.children != 0 || hasUnknownMember(raw, parent):
			kept |= parent.bit
		default:
			p.remove(parent.path)
		}
	}
}

func hasUnknownMember(raw jsontext.Value, parent *parent) bool {
	members := func(object jsontext.Value) (m map[string]jsontext.Value) {
		_ = json.Unmarshal(object, &m, jsontext.AllowDuplicateNames(true)) // Decode has read it as an object.
		return m
	}
	for token := range jsontext.Pointer(parent.path).Tokens() {
		raw = members(raw)[token]
	}
	for name := range members(raw) {
		if !slices.Contains(parent.members, name) {
			return true
		}
	}
	return false
}
