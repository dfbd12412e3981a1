package read

import (
	"context"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/fabric"
	"pmdaib/internal/progress"
	"pmdaib/internal/read/diagnostics"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
)

// Survey discovers and sweeps a fabric once, as a collector would, for a command
// that needs none. It reads every port of each switch, clears nothing and stores nothing.
// It reads the diagnostics too if the settings ask for them.
func Survey(ctx context.Context, uplink *attach.Conn, settings *config.Config) (*snapshot.Fabric, error) {
	if settings.Diagnostics == 0 {
		return sweepOnce(ctx, uplink, settings, levels{})
	}
	return SurveyWithCables(ctx, uplink, settings, func(*fabric.Port, fabric.Names) bool { return true })
}

// SurveyWithCables is Survey with the diagnostics of the ports that are picked, and of their far ends.
func SurveyWithCables(ctx context.Context, uplink *attach.Conn, settings *config.Config, picks func(*fabric.Port, fabric.Names) bool) (*snapshot.Fabric, error) {
	paths := levels{}
	swept, err := sweepOnce(ctx, uplink, settings, paths)
	if err != nil || !swept.Reachable {
		return swept, err
	}
	f, cfg := *swept, *swept.Config
	f.Config, cfg.Diagnostics = &cfg, cfg.Sweep // Any interval says that they are read.
	wanted := func(port *fabric.Port) bool {
		return port != nil && picks(port, f.Discovery.Names)
	}
	f.Diagnostics, err = diagnostics.Read(ctx, uplink.Client, f.Discovery.Topology, diagnostics.Options{Levels: paths, Ports: func(port *fabric.Port) bool {
		node := port.Node
		return (port.Peer != nil || node.IsSwitch()) && !cfg.ExcludeNodes.Match(node.Role(), f.Discovery.Names.Of(node), node.GUID) && (wanted(port) || wanted(port.Peer))
	}})
	return &f, err
}

// sweepOnce also fills in the service levels of the paths.
func sweepOnce(ctx context.Context, uplink *attach.Conn, settings *config.Config, paths levels) (*snapshot.Fabric, error) {
	cfg, via, log := *settings, config.Via{Device: uplink.Device, Port: uplink.Port}, zap.NewNop()
	cfg.Fabrics, cfg.Share, cfg.Diagnostics = []config.Via{via}, config.Share{Index: 1, Count: 1}, 0
	options := &Options{FabricPorts: store.NewNumbers("", log), EveryPort: true, OneSweep: true, Swept: func(time.Duration) {}, Log: log}
	defer progress.Begin(ctx, "reading the counters").End()
	p := newPoller(newCore(ctx), log)
	var c *Collector
	p.locked(func() {
		p.interval = cfg.Sweep
		p.attach(uplink)
		c = newCollector(p, via, options, &cfg)
	})
	defer p.locked(c.close)
	defer p.close()
	defer p.locked(func() { maps.Copy(paths, p.levels) })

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
