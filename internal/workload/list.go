package workload

import (
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"
)

// A List is one of the lists that podtailor adds items of type T to. The record keeps a note of
// type N for each: a named item's name, since defaulting changes the rest, or else the item itself.
type List[T, N any] struct {
	id       int
	mutation string
	path     string
	parents  parentSet
	items    func(*Workload) *[]T
	notes    func(*Record) *[]N
	note     func(T) N
	same     func(a, b N) bool
	// clashes, if set, reports that the item cannot stand beside what the author wrote.
	clashes func(w *Workload, authors []T, item T) bool
}

// listEdit locates our items in the decoded list and in the present one, in ascending order.
type listEdit struct{ removed, added []int }

type extendedList interface {
	owner() string
	strip(w *Workload, r *Record) (emptied parentSet)
	missing(w *Workload, r *Record) int
	replay(w, stored *Workload, r *Record)
	patch(p *Patch, before, after *Workload)
}

// Items returns the whole list.
func (l *List[T, N]) Items(w *Workload) []T { return *l.items(w) }

// Add appends an item and records it, unless the list has it already or it clashes with the author's.
func (l *List[T, N]) Add(w *Workload, item T) bool {
	return l.insert(w, len(l.Items(w)), item)
}

func (l *List[T, N]) insert(w *Workload, at int, item T) bool {
	items, note, edit := l.Items(w), l.note(item), &w.edits[l.id]
	if slices.ContainsFunc(items, func(other T) bool { return l.same(l.note(other), note) }) ||
		l.clashes != nil && l.clashes(w, dropAt(items, edit.added), item) {
		return false
	}
	at = min(at, len(items))
	w.createParents(l.parents)
	*l.items(w) = slices.Insert(slices.Clip(items), at, item)
	notes := l.notes(&w.record)
	rank, _ := slices.BinarySearch(edit.added, at)
	*notes = slices.Insert(slices.Clip(*notes), rank, note)
	edit.added = slices.Insert(slices.Clip(edit.added), rank, at)
	for i := rank + 1; i < len(edit.added); i++ {
		edit.added[i]++
	}
	return true
}

// find returns the ascending indexes of the recorded items. Of two equal items the later is ours.
func (l *List[T, N]) find(w *Workload, r *Record) []int {
	notes := *l.notes(r)
	if len(notes) == 0 {
		return nil
	}
	notes = slices.Clone(notes)
	var found []int
	for i, item := range slices.Backward(l.Items(w)) {
		note := l.note(item)
		if at := slices.IndexFunc(notes, func(other N) bool { return l.same(note, other) }); at >= 0 {
			notes = slices.Delete(notes, at, at+1)
			found = append(found, i)
		}
	}
	slices.Reverse(found)
	return found
}

func (l *List[T, N]) owner() string { return l.mutation }

func (l *List[T, N]) strip(w *Workload, r *Record) parentSet {
	ours := l.find(w, r)
	if len(ours) == 0 {
		return 0
	}
	w.edits[l.id].removed = ours
	*l.items(w) = dropAt(l.Items(w), ours)
	return l.parents
}

func (l *List[T, N]) missing(w *Workload, r *Record) int {
	return len(*l.notes(r)) - len(l.find(w, r))
}

func (l *List[T, N]) replay(w, stored *Workload, r *Record) {
	for _, at := range l.find(stored, r) {
		l.insert(w, at, l.Items(stored)[at])
	}
}

// patch touches only our items: the author's may hold fields that these Go types lack.
func (l *List[T, N]) patch(p *Patch, before, after *Workload) {
	edit, was, now := after.edits[l.id], l.Items(before), l.Items(after)
	switch {
	case len(edit.removed)+len(edit.added) == 0:
	case len(was) == 0:
		p.add(l.path, encode(now))
	case len(now) == 0:
		p.remove(l.path)
	case slices.EqualFunc(edit.removed, edit.added, func(from, to int) bool { return from == to && equal(&was[from], &now[to]) }):
	default:
		for _, at := range slices.Backward(edit.removed) {
			p.remove(l.path + "/" + strconv.Itoa(at))
		}
		for _, at := range edit.added {
			p.add(l.path+"/"+strconv.Itoa(at), encode(&now[at]))
		}
	}
}

func dropAt[T any](items []T, ascending []int) []T {
	if len(ascending) == 0 {
		return items
	}
	rest := make([]T, 0, len(items))
	for i, item := range items {
		if _, drop := slices.BinarySearch(ascending, i); !drop {
			rest = append(rest, item)
		}
	}
	return rest
}

func equal[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }

func itself[T any](item T) T { return item }
