// Package paging fills informers a page at a time. By default an informer holds its whole first list
// in memory before it trims anything, which in a large cluster is many times what it keeps.
package paging

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

const pageSize = 250

// CacheOptions returns options for a cache that keeps only what shrink returns, and shares it
// without copying. shrink must accept its own results.
func CacheOptions(shrink func(runtime.Object) runtime.Object) cache.Options {
	return cache.Options{
		DefaultUnsafeDisableDeepCopy: new(true),
		DefaultTransform: func(item any) (any, error) {
			if object, ok := item.(runtime.Object); ok {
				return shrink(object), nil
			}
			return item, nil
		},
		NewInformer: func(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			inner := toolscache.ToListerWatcherWithContext(source)
			return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
				WatchFuncWithContext: inner.WatchWithContext,
				ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
					return list(ctx, inner, shrink)
				},
			}, kind, resync, indexers)
		},
	}
}

// list asks for the newest state, as the API server ignores the limit for resource version 0.
func list(ctx context.Context, source toolscache.ListerWithContext, shrink func(runtime.Object) runtime.Object) (runtime.Object, error) {
	all := &internalversion.List{}
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := source.ListWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		position, err := meta.ListAccessor(page)
		if err != nil {
			return nil, err
		}
		err = meta.EachListItemWithAlloc(page, func(item runtime.Object) error {
			all.Items = append(all.Items, shrink(item))
			return nil
		})
		all.ResourceVersion, options.Continue = position.GetResourceVersion(), position.GetContinue()
		if err != nil || options.Continue == "" {
			return all, err
		}
	}
}
