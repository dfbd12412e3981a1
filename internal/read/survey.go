package read

import (
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// Survey discovers and sweeps a fabric once, as a collector would, for a command
// that needs none. It reads every port of each switch, clears nothing and stores nothing.
func Survey(ctx context.Context, uplink *attach.Conn, settings *config.Config) (*snapshot.Fabric, error) {
	cfg, via, log := *settings, config.Via{Device: uplink.Device, Port: uplink.Port}, zap.NewNop()
	cfg.Fabrics, cfg.Share = []config.Via{via}, config.Share{Index: 1, Count: 1}
	options := &Options{FabricPorts: store.NewNumbers("", log), EveryPort: true, Swept: func(time.Duration) {}, Log: log}
	p := newPoller(newCore(), log)
	var c *Collector
	p.locked(func() {
		p.interval = cfg.Sweep
		p.attach(uplink)
		c = newCollector(p, via, options, &cfg)
	})
	defer p.locked(c.close)
	defer p.close()

	var settled time.Time
	for ctx.Err() == nil {
		f := c.Snapshot()
		if f.Trouble != "" {
			return f, nil
		}
		if f.LastSweep() != nil && f.Managers.Asked {
			if settled.IsZero() {
				settled = time.Now().Add(mad.DefaultTimeout)
			}
			if !hasLinkInDoubt(f) || time.Now().After(settled) {
				return f, nil
			}
		}
		c.renewed.Wait(ctx, settled)
	}
	return nil, context.Cause(ctx)
}

func hasLinkInDoubt(f *snapshot.Fabric) bool {
	return slices.ContainsFunc(f.Ports.Listed, func(slot int32) bool {
		p := f.Ports.At(slot)
		return p.Present && !p.StateKnown && !p.Silent
	})
}
