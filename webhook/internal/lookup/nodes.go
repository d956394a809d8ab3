package lookup

import (
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
)

// nodeList hands every request the same slice until a node changes. Listing the cache would copy
// every node each time.
type nodeList struct {
	mutex  sync.Mutex
	byName map[string]*corev1.Node
	list   []*corev1.Node
}

func (l *nodeList) all() []*corev1.Node {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.list == nil {
		l.list = slices.AppendSeq(make([]*corev1.Node, 0, len(l.byName)), maps.Values(l.byName))
	}
	return l.list
}

func (l *nodeList) OnAdd(object any, _ bool) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.byName == nil {
		l.byName = map[string]*corev1.Node{}
	}
	if node, ok := object.(*corev1.Node); ok {
		l.byName[node.Name], l.list = node, nil
	}
}

func (l *nodeList) OnUpdate(_, object any) { l.OnAdd(object, false) }

func (l *nodeList) OnDelete(object any) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if name, err := toolscache.DeletionHandlingObjectToName(object); err == nil {
		delete(l.byName, name.Name)
		l.list = nil
	}
}
