package pcp

import (
	"context"
	"crypto/tls"
	"maps"
	"net"
	"os"
	"os/user"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/analysis"
	"pmdaib/internal/config"
	"pmdaib/internal/pace"
	"pmdaib/internal/read"
	"pmdaib/internal/read/partitions"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/serve/health"
	"pmdaib/internal/serve/jobs"
	"pmdaib/internal/serve/web"
	"pmdaib/internal/store"
	"pmdaib/pmda"
)

// listenRetry lets an agent take over from a predecessor that is still ending.
const listenRetry = 2 * time.Second

// queries follows the findings and serves the commands that ask a collector, while the
// config has a fabric. It never takes the monitor's lock. One goroutine at a time calls apply and close.
type queries struct {
	pcp     pmda.Config
	log     *zap.Logger
	server  *fe.Server
	fabrics atomic.Pointer[[]*fe.Fabric]
	// offered holds the same fabrics by their collectors.
	offered  map[*read.Collector]*fe.Fabric
	watchers atomic.Pointer[map[*fe.Fabric]*health.Watcher]
	// jobs is nil unless the config has a fabric and a scheduler.
	jobs      atomic.Pointer[jobs.Tracker]
	state     store.Folder
	simulated bool

	// Each is nil while there is no such listener.
	stopUnix, stopTCP func()
}

func newQueries(options Options, state store.Folder) *queries {
	q := &queries{pcp: options.PCP, log: options.Log, state: state, simulated: options.Ibsim != ""}
	q.watchers.Store(new(map[*fe.Fabric]*health.Watcher))
	q.fabrics.Store(new([]*fe.Fabric))
	q.server = fe.NewServer(func() []*fe.Fabric { return *q.fabrics.Load() }, q.log)
	q.server.Handle(web.Attribute, reportHandler(q.pageSource))
	health.Offer(q.server, q.watcherOf, q.allWatchers)
	health.OfferLinks(q.server, q.watcherOf)
	jobs.Offer(q.server, q.jobs.Load, q.watcherOf)
	return q
}

func (q *queries) watcherOf(f *fe.Fabric) *health.Watcher { return (*q.watchers.Load())[f] }

func (q *queries) allWatchers() []*health.Watcher {
	return slices.Collect(maps.Values(*q.watchers.Load()))
}

// apply always listens on TCP afresh, so that it picks up renewed certificates.
func (q *queries) apply(cfg *config.Config, collectors []*read.Collector) {
	old := q.offered
	q.offered = map[*read.Collector]*fe.Fabric{}
	var fabrics []*fe.Fabric
	for _, c := range collectors {
		q.offered[c] = old[c]
		if old[c] == nil {
			q.offered[c] = fe.NewFabric(c.Snapshot().Via.String(), analysis.New(c.Snapshot), partitions.Reader{Collector: c})
		}
		fabrics = append(fabrics, q.offered[c])
	}
	q.watch()
	q.fabrics.Store(&fabrics)

	if len(fabrics) == 0 {
		q.close()
		return
	}
	q.followJobs(cfg.SlurmJobs)
	if q.stopUnix == nil {
		q.stopUnix = q.serve(q.listenUnix)
	}
	stopListener(&q.stopTCP)
	if cfg.Listen != "" {
		q.stopTCP = q.serve(func() (net.Listener, error) { return listenTCP(cfg) })
	}
}

// watch gives each fabric that is offered a watcher, and ends the others.
func (q *queries) watch() {
	old, watchers := *q.watchers.Load(), map[*fe.Fabric]*health.Watcher{}
	for c, offered := range q.offered {
		watchers[offered] = old[offered]
		if via := c.Snapshot().Via; old[offered] == nil {
			watchers[offered] = health.Watch(c, q.state.Fabric(via).Findings, q.log.With(zap.Stringer("via", via)))
		}
	}
	q.watchers.Store(&watchers)
	for offered, watcher := range old {
		if watchers[offered] == nil {
			watcher.Close()
		}
	}
}

// fabric returns one that is in the config.
func (q *queries) fabric(via config.Via) *fe.Fabric {
	fabrics := *q.fabrics.Load()
	return fabrics[slices.IndexFunc(fabrics, func(f *fe.Fabric) bool { return f.Name == via.String() })]
}

func (q *queries) close() {
	stopListener(&q.stopUnix)
	stopListener(&q.stopTCP)
	q.followJobs(false)
	q.offered = nil
	q.watch()
}

func stopListener(stop *func()) {
	if *stop != nil {
		(*stop)()
		*stop = nil
	}
}

// keepTrying starts a goroutine that calls serve until that ends without an error,
// and logs each new one. The function returned ends it.
func keepTrying(log *zap.Logger, complaint string, serve func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for logged := ""; ctx.Err() == nil; pace.Sleep(ctx, listenRetry) {
			err := serve(ctx)
			if err == nil {
				return
			}
			if err.Error() != logged {
				logged = err.Error()
				log.Error(complaint+"; will keep trying", zap.Error(err))
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// serve listens as soon as it can, until stop is called.
func (q *queries) serve(listen func() (net.Listener, error)) (stop func()) {
	return keepTrying(q.log, "cannot listen for queries", func(ctx context.Context) error {
		listener, err := listen()
		if err == nil {
			q.log.Info("answering queries", zap.Stringer("address", listener.Addr()))
			q.server.Serve(ctx, listener)
		}
		return err
	})
}

func (q *queries) listenUnix() (net.Listener, error) {
	gid := fe.NoGroup // Only root can give a file to another group.
	if group, err := user.LookupGroup(q.pcp.Get("PCP_GROUP")); err == nil && os.Geteuid() == 0 {
		gid, err = strconv.Atoi(group.Gid)
		if err != nil {
			return nil, err
		}
	}
	return fe.ListenUnix(fe.SocketPath(q.pcp.Get("PCP_RUN_DIR")), gid)
}

func listenTCP(cfg *config.Config) (_ net.Listener, err error) {
	var security *tls.Config
	if cfg.TLSCert != "" {
		security, err = fe.Credentials{Certificate: cfg.TLSCert, Key: cfg.TLSKey, Authority: cfg.TLSClientCA}.Server()
		if err != nil {
			return nil, err
		}
	}
	return fe.ListenTCP(cfg.Listen, security)
}
