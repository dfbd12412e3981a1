package pcp

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"golang.org/x/sync/semaphore"

	"pmdaib/internal/analysis"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/serve/web"
)

// reportHandler answers `pmdaib report`. It makes one report at a time, as each
// takes memory in step with the fabric.
func reportHandler(simulated bool) fe.Handler {
	turn := semaphore.NewWeighted(1)
	return func(ctx context.Context, asked *fe.Fabric, _ []byte) ([]byte, error) {
		if err := turn.Acquire(ctx, 1); err != nil {
			return nil, fmt.Errorf("%w: other reports are being made; try again", analysis.ErrBusy)
		}
		defer turn.Release(1)
		host, err := os.Hostname()
		if err != nil {
			return nil, err
		}
		page, err := web.Capture(asked.Admin, web.About{Host: host, Simulated: simulated})
		if err != nil {
			return nil, err
		}
		return json.Marshal(page)
	}
}
