package soak

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// InParallel calls do for 0 to count-1.
func InParallel(ctx context.Context, workers, count int, do func(context.Context, int) error) error {
	var next atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range workers {
		group.Go(func() (err error) {
			for i := int(next.Add(1)); i <= count && err == nil; i = int(next.Add(1)) {
				err = do(ctx, i-1)
			}
			return err
		})
	}
	return group.Wait()
}
