// Package metrics is the one table of metrics, over snapshots. The namespace,
// the help file and the metric reference are generated from it.
package metrics

//go:generate go run ./generate ../..

import (
	"context"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/analysis"
	"pmdaib/internal/analysis/diagnose"
	"pmdaib/internal/analysis/ledger"
	"pmdaib/internal/config"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/mad"
	"pmdaib/pmda"
)

// DefaultDomain is the number that PCP has reserved for the InfiniBand agent.
const DefaultDomain = 91

// Source is the agent as one request sees it.
type Source interface {
	Host() *snapshot.Host
	Agent() snapshot.Agent
	// Fabrics returns the newest snapshot of each. Just after the start it waits for their first sweeps.
	Fabrics(context.Context) []*snapshot.Fabric
	Administrator(config.Via) *analysis.Administrator
	Findings(config.Via) *diagnose.Board
	// Jobs returns nil unless jobs are followed, and current says that the scheduler has lately listed them.
	Jobs() (board *ledger.Board, current bool)
	// Read fills in a request's samples, and any values of sysfs that have been wanted.
	Read(context.Context, *snapshot.Request)

	// These make the changes that root can store. A port is an index of the host's.
	SetHiwat(counter mad.Counter, value uint32)
	SetTimeout(port int, timeout time.Duration)
	AcceptLoss(port int)
	AcceptBaseline(context.Context, config.Via) error
}

// Metrics is the table in one PCP domain, with the numbers of its instances.
// It serves one request at a time.
type Metrics struct {
	// The source numbers adapters, local and configured ports, and fabric ports by these.
	Adapters, Ports, FabricPorts *store.Numbers

	*table
	domain uint32
	// numericGUIDs is set where PCP's own agent gave GUIDs as numbers.
	numericGUIDs                bool
	fabricNumbers, groupNumbers *store.Numbers
	deviceNumbers               *store.Numbers
	driverIndexes               map[inDomSerial]*driverIndex
	samples                     []snapshot.Sample // of the last fetch, for reuse
	findingList                 findingList
	clients                     clients
}

// New returns the metrics of a domain. It reads no file until one is needed.
func New(domain uint32, pcp pmda.Config, log *zap.Logger) *Metrics {
	m := &Metrics{table: metricTable(), domain: domain, clients: clients{}}
	if version, err := pcp.Version(); err == nil {
		m.numericGUIDs = !version.AtLeast(7, 0, 3)
	}
	numbers := func(serial inDomSerial) *store.Numbers { return store.NewNumbers(pcp.CachePath(m.inDom(serial)), log) }
	m.Adapters, m.Ports, m.FabricPorts = numbers(adapterInDom), numbers(portInDom), numbers(fabricPortInDom)
	m.fabricNumbers, m.groupNumbers = numbers(fabricInDom), numbers(groupInDom)
	m.deviceNumbers = numbers(deviceInDom)
	m.driverIndexes = map[inDomSerial]*driverIndex{
		adapterDriverInDom: {numbers: numbers(adapterDriverInDom), appendFolders: appendAdapterFolders},
		portDriverInDom:    {numbers: numbers(portDriverInDom), appendFolders: appendPortFolders},
	}
	return m
}

func (m *Metrics) inDom(serial inDomSerial) pmda.InDom {
	if serial == singular {
		return pmda.NoInDom
	}
	return pmda.NewInDom(m.domain, uint32(serial))
}

func (m *Metrics) metric(id pmda.PMID) (*metric, error) {
	if row := m.byID[metricID{id.Cluster(), id.Item()}]; row != nil && id.Domain() == m.domain {
		return row, nil
	}
	return nil, pmda.ErrPMID
}

func (m *Metrics) instanceDomain(id pmda.InDom) (*instanceDomain, error) {
	if domain := m.domains[inDomSerial(id.Serial())]; domain != nil && id.Domain() == m.domain {
		return domain, nil
	}
	return nil, pmda.ErrInDom
}

// Desc describes a metric.
func (m *Metrics) Desc(id pmda.PMID) (pmda.Desc, error) {
	row, err := m.metric(id)
	if err != nil {
		return pmda.Desc{}, err
	}
	return pmda.Desc{Type: row.typeFor(m.numericGUIDs), InDom: m.inDom(row.inDom), Semantics: row.semantics, Units: row.units}, nil
}

// MetricHelp returns a metric's help.
func (m *Metrics) MetricHelp(id pmda.PMID) (pmda.Help, error) {
	row, err := m.metric(id)
	if err != nil {
		return pmda.Help{}, err
	}
	return splitHelp(row.help), nil
}

// InDomHelp returns an instance domain's help.
func (m *Metrics) InDomHelp(id pmda.InDom) (pmda.Help, error) {
	domain, err := m.instanceDomain(id)
	if err != nil {
		return pmda.Help{}, err
	}
	return splitHelp(domain.help), nil
}

// View is the metrics as one request sees them. All of it shows the same snapshots.
type View struct {
	*Metrics
	ctx    context.Context
	source Source
	// These are nil until they are needed.
	swept     []*fabricView
	jobList   *jobList
	diagnosed []fabricDevice
}

// View starts the work on a request, which is to end by the end of ctx.
func (m *Metrics) View(ctx context.Context, source Source) *View {
	return &View{Metrics: m, ctx: ctx, source: source}
}

// Instances lists the members of an instance domain.
func (v *View) Instances(id pmda.InDom, list *pmda.InstanceList) error {
	domain, err := v.instanceDomain(id)
	if err == nil {
		domain.list(v, list)
	}
	return err
}

// InstanceLabels adds the labels of each member of an instance domain.
func (v *View) InstanceLabels(id pmda.InDom, labels *pmda.Labels) error {
	domain, err := v.instanceDomain(id)
	if err == nil && domain.labels != nil {
		domain.labels(v, labels)
	}
	return err
}

// Store checks every value before it changes any.
func (v *View) Store(values []pmda.Value) error {
	var changes []func() error
	for _, value := range values {
		row, err := v.metric(value.PMID)
		if err != nil {
			return err
		}
		if row.store == nil {
			return pmda.ErrPermission
		}
		change, err := row.store(v, value)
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
