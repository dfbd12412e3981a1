// Package agent is the PCP agent: one table of metrics, joined to what the
// monitor watches. The namespace, the help file and the metric reference are
// generated from that table.
package agent

//go:generate go run ./generate ../..

import (
	"context"
	"path/filepath"

	"go.uber.org/zap"

	"pmdaib/internal/collector"
	"pmdaib/internal/config"
	"pmdaib/internal/monitor"
	"pmdaib/pmda"
)

// DefaultDomain is the number that PCP has reserved for the InfiniBand agent.
const DefaultDomain = 91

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
	options                          Options
	log                              *zap.Logger
	table                            *table
	monitor                          *monitor.Monitor
	timings                          *timings
	fabricNumbers, fabricPortNumbers *numbers
	groupNumbers                     *numbers
	queries                          *queries
	// numericGUIDs is set where PCP's own agent gave GUIDs as numbers.
	numericGUIDs bool

	// These belong to the holder of the monitor's lock.
	fetch          fetch
	hostScratch    []*monitor.Port
	fabricPorts    fabricIndex
	driverIndexes  map[inDomSerial]*driverIndex
	configProblems int
}

// New starts an agent. problems counts the config's bad lines.
func New(options Options, cfg *config.Config, problems int) *Agent {
	a := &Agent{options: options, log: options.Log, table: metricTable(), configProblems: problems}
	if version, err := options.PCP.Version(); err == nil {
		a.numericGUIDs = !version.AtLeast(7, 0, 3)
	}
	a.fabricNumbers, a.fabricPortNumbers = a.numbers(fabricInDom), a.numbers(fabricPortInDom)
	a.driverIndexes = a.newDriverIndexes()
	a.timings = startTimings(options, a.log)
	a.monitor = monitor.New(monitor.Options{
		Ibsim:       options.Ibsim,
		Adapters:    a.numbers(adapterInDom),
		Ports:       a.numbers(portInDom),
		FabricPorts: a.fabricPortNumbers,
		StateDir:    filepath.Dir(options.PCP.CachePath(a.inDom(portInDom))),
		Swept:       a.timings.recordSweep,
		Log:         a.log,
	}, cfg)
	a.groupNumbers, a.queries = a.numbers(groupInDom), newQueries(options)
	a.queries.apply(cfg, a.monitor.Collectors())
	return a
}

// Reload applies a new config. It may be called while the agent serves.
func (a *Agent) Reload(cfg *config.Config, problems int) {
	a.monitor.Lock()
	defer a.monitor.Unlock()
	a.configProblems = problems
	a.monitor.Apply(cfg)
	a.queries.apply(cfg, a.monitor.Collectors())
}

// Reject records that a new config was refused for so many problems.
func (a *Agent) Reject(problems int) {
	a.monitor.Lock()
	defer a.monitor.Unlock()
	a.configProblems = problems
}

// Close ends all background work.
func (a *Agent) Close() {
	a.queries.close()
	a.monitor.Close()
	a.timings.close()
}

// begin starts the work on one request. Call the function returned at its end.
func (a *Agent) begin() (context.Context, func()) {
	ctx, cancel := context.WithTimeout(context.Background(), collector.HoldLimit)
	a.monitor.Lock()
	a.monitor.Rescan()
	return ctx, func() {
		a.monitor.Unlock()
		cancel()
	}
}

func (a *Agent) inDom(serial inDomSerial) pmda.InDom {
	if serial == singular {
		return pmda.NoInDom
	}
	return pmda.NewInDom(a.options.Domain, uint32(serial))
}

func (a *Agent) metric(id pmda.PMID) (*metric, error) {
	if m := a.table.byID[metricID{id.Cluster(), id.Item()}]; m != nil && id.Domain() == a.options.Domain {
		return m, nil
	}
	return nil, pmda.ErrPMID
}

func (a *Agent) domain(id pmda.InDom) (*instanceDomain, error) {
	if domain := a.table.domains[inDomSerial(id.Serial())]; domain != nil && id.Domain() == a.options.Domain {
		return domain, nil
	}
	return nil, pmda.ErrInDom
}

// Desc implements [pmda.Handler].
func (a *Agent) Desc(id pmda.PMID) (pmda.Desc, error) {
	m, err := a.metric(id)
	if err != nil {
		return pmda.Desc{}, err
	}
	return pmda.Desc{Type: m.typeFor(a.numericGUIDs), InDom: a.inDom(m.inDom), Semantics: m.semantics, Units: m.units}, nil
}

// MetricHelp implements [pmda.Handler].
func (a *Agent) MetricHelp(id pmda.PMID) (pmda.Help, error) {
	m, err := a.metric(id)
	if err != nil {
		return pmda.Help{}, err
	}
	return splitHelp(m.help), nil
}

// InDomHelp implements [pmda.Handler].
func (a *Agent) InDomHelp(id pmda.InDom) (pmda.Help, error) {
	domain, err := a.domain(id)
	if err != nil {
		return pmda.Help{}, err
	}
	return splitHelp(domain.help), nil
}

// Instances implements [pmda.Handler].
func (a *Agent) Instances(id pmda.InDom, list *pmda.InstanceList) error {
	domain, err := a.domain(id)
	if err != nil {
		return err
	}
	ctx, end := a.begin()
	defer end()
	domain.list(ctx, a, list)
	return nil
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
		domain, err := a.domain(request.InDom)
		if err != nil || domain.labels == nil {
			return err
		}
		ctx, end := a.begin()
		defer end()
		domain.labels(ctx, a, labels)
	}
	return nil
}

// Store implements [pmda.Handler]. It changes either every value or none.
func (a *Agent) Store(request *pmda.StoreRequest) error {
	if !request.Caller.IsRoot() {
		return pmda.ErrPermission
	}
	_, end := a.begin()
	defer end()
	var changes []func() error
	for _, value := range request.Values {
		m, err := a.metric(value.PMID)
		if err != nil {
			return err
		}
		if m.store == nil {
			return pmda.ErrPermission
		}
		change, err := m.store(a, value)
		if err != nil {
			return err
		}
		changes = append(changes, change)
	}
	for _, change := range changes {
		if err := change(); err != nil {
			return err
		}
	}
	return nil
}

// Departed implements [pmda.Handler].
func (a *Agent) Departed(slot int32) {
	a.monitor.Lock()
	defer a.monitor.Unlock()
	for _, c := range a.monitor.Collectors() {
		c.Departed(slot)
	}
}
