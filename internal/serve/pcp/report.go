package pcp

import (
	"context"
	"encoding/json"
	"fmt"

	"golang.org/x/sync/semaphore"

	"pmdaib/internal/analysis"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/serve/web"
)

// reportHandler answers `pmdaib report`. It makes one report at a time, as each
// takes memory in step with the fabric.
func reportHandler(sourceOf func(*fe.Fabric) web.Source) fe.Handler {
	turn := semaphore.NewWeighted(1)
	return func(ctx context.Context, asked *fe.Fabric, _ []byte) ([]byte, error) {
		if err := turn.Acquire(ctx, 1); err != nil {
			return nil, fmt.Errorf("%w: other reports are being made; try again", analysis.ErrBusy)
		}
		defer turn.Release(1)
		source := sourceOf(asked)
		if source.Watcher == nil {
			return nil, fe.ErrReloading
		}
		page, err := web.Report(source)
		if err != nil {
			return nil, err
		}
		return json.Marshal(page)
	}
}
