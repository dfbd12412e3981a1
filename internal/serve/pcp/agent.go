// Package pcp is the agent as pmcd sees it: the table of metrics, joined to the
// monitor. It also runs the listeners for queries and reports.
package pcp

import (
	"context"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/analysis"
	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/metrics"
	"pmdaib/internal/read"
	"pmdaib/internal/read/notices"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
	"pmdaib/pmda"
)

// Options are what an Agent keeps for life.
type Options struct {
	Domain uint32
	PCP    pmda.Config
	// Ibsim names a simulator's socket, to use in place of this machine's devices.
	Ibsim string
	Log   *zap.Logger
}

// Agent answers pmcd. It implements [pmda.Handler].
type Agent struct {
	*metrics.Metrics
	options        Options
	monitor        *read.Monitor
	notices        notices.Listeners
	timings        *timings
	queries        *queries
	site           site
	configProblems atomic.Int64
	// reloading keeps requests from seeing a new fabric before it has its administrator.
	reloading sync.Mutex
}

// New starts an agent. problems counts the config's bad lines.
func New(options Options, cfg *config.Config, problems int) *Agent {
	a := &Agent{Metrics: metrics.New(options.Domain, options.PCP, options.Log), options: options, timings: startTimings(options, options.Log)}
	a.configProblems.Store(int64(problems))
	state := store.Folder(filepath.Dir(options.PCP.CachePath(pmda.NewInDom(options.Domain, 0))))
	a.monitor = read.NewMonitor(read.Options{
		Devices: func(include func(string) bool, client mad.Options) read.Devices {
			return attach.NewSource(attach.Options{Ibsim: options.Ibsim, Include: include, Client: client})
		},
		Adapters: a.Adapters, Ports: a.Ports, FabricPorts: a.FabricPorts,
		State: state,
		Swept: a.timings.recordSweep,
		Log:   options.Log,
	}, cfg)
	a.queries = newQueries(options, state)
	a.queries.apply(cfg, a.monitor.Collectors())
	a.notices.Follow(a.monitor.Collectors(), options.Log)
	a.site.apply(a, cfg)
	return a
}

// Reload applies a new config. It may be called while the agent serves.
func (a *Agent) Reload(cfg *config.Config, problems int) {
	// Web requests take the lock, so they must have ended before it is held.
	a.site.close()
	defer a.site.apply(a, cfg)
	a.reloading.Lock()
	defer a.reloading.Unlock()
	a.configProblems.Store(int64(problems))
	a.monitor.Apply(cfg)
	a.queries.apply(cfg, a.monitor.Collectors())
	a.notices.Follow(a.monitor.Collectors(), a.options.Log)
}

// Reject records that a new config was refused for so many problems.
func (a *Agent) Reject(problems int) { a.configProblems.Store(int64(problems)) }

// Close ends all background work. pmcd kills an agent 150 ms after it has closed
// the pipe, so no part waits for another's disk, or for a silent SA, before it saves.
func (a *Agent) Close() {
	a.site.close() // Web requests read through the monitor.
	var closing sync.WaitGroup
	closing.Go(a.notices.Close)
	closing.Go(a.queries.close)
	closing.Go(a.monitor.Finish)
	closing.Wait()
	a.monitor.Close()
	a.timings.close()
}

// serve runs one request.
func (a *Agent) serve(request func(*metrics.View) error) (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), read.HoldLimit)
	defer cancel()
	a.reloading.Lock()
	defer a.reloading.Unlock()
	a.monitor.Serve(func(session read.Session) { err = request(a.View(ctx, source{session, a})) })
	return err
}

// Fetch implements [pmda.Handler].
func (a *Agent) Fetch(request *pmda.FetchRequest, result *pmda.Result) error {
	start := time.Now()
	defer func() { a.timings.recordFetch(time.Since(start)) }()
	return a.serve(func(v *metrics.View) error {
		v.Fetch(request, result)
		return nil
	})
}

// Instances implements [pmda.Handler].
func (a *Agent) Instances(id pmda.InDom, list *pmda.InstanceList) error {
	return a.serve(func(v *metrics.View) error { return v.Instances(id, list) })
}

// Labels implements [pmda.Handler].
func (a *Agent) Labels(request pmda.LabelRequest, labels *pmda.Labels) error {
	switch request.Level {
	case pmda.LabelDomain:
		labels.Add("agent", "infiniband")
		if a.options.Ibsim != "" {
			labels.Add("simulated", "yes")
		}
	case pmda.LabelInstances:
		return a.serve(func(v *metrics.View) error { return v.InstanceLabels(request.InDom, labels) })
	}
	return nil
}

// Store implements [pmda.Handler].
func (a *Agent) Store(request *pmda.StoreRequest) error {
	if !request.Caller.IsRoot() {
		return pmda.ErrPermission
	}
	return a.serve(func(v *metrics.View) error { return v.Store(request.Values) })
}

// Departed implements [pmda.Handler].
func (a *Agent) Departed(slot int32) {
	a.Forget(slot)
	a.monitor.Departed(slot)
}

// source adds to a session what the monitor does not know. It implements [metrics.Source].
type source struct {
	read.Session
	agent *Agent
}

func (s source) Agent() snapshot.Agent {
	agent := s.Session.Agent()
	agent.ConfigProblems += int(s.agent.configProblems.Load())
	return agent
}

func (s source) Administrator(via config.Via) *analysis.Administrator {
	return s.agent.queries.fabric(via).Admin
}

func (s source) Findings(via config.Via) *diagnose.Board {
	return (*s.agent.queries.watchers.Load())[s.agent.queries.fabric(via)].Board()
}

func (s source) AcceptBaseline(ctx context.Context, via config.Via) error {
	err := s.Session.AcceptBaseline(ctx, via)
	if errors.Is(err, read.ErrIncomplete) {
		return pmda.ErrAgain
	}
	return err
}
