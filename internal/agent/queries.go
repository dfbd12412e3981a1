package agent

import (
	"context"
	"crypto/tls"
	"net"
	"os"
	"os/user"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"pmdaib/internal/analysis"
	"pmdaib/internal/collector"
	"pmdaib/internal/config"
	"pmdaib/internal/serve/fe"
	"pmdaib/pmda"
)

// listenRetry lets an agent take over from a predecessor that is still ending.
const listenRetry = 2 * time.Second

// queries serves `pmdaib query` while the config has a fabric. It never takes
// the monitor's lock. One goroutine at a time calls apply and close.
type queries struct {
	pcp     pmda.Config
	log     *zap.Logger
	server  *fe.Server
	fabrics atomic.Pointer[[]*fe.Fabric]
	reports reports

	// Each is nil while there is no such listener.
	stopUnix, stopTCP func()
}

func newQueries(options Options) *queries {
	q := &queries{pcp: options.PCP, log: options.Log}
	q.fabrics.Store(new([]*fe.Fabric))
	q.server = fe.NewServer(func() []*fe.Fabric { return *q.fabrics.Load() }, q.log)
	q.reports.register(q.server, options)
	return q
}

// apply always listens on TCP afresh, so that it picks up renewed certificates.
func (q *queries) apply(cfg *config.Config, collectors []*collector.Collector) {
	old := *q.fabrics.Load()
	var fabrics []*fe.Fabric
	for _, c := range collectors {
		next := &fe.Fabric{Name: c.Via().String(), Admin: c.PA, Client: c.Client, Sweep: cfg.Sweep}
		if i := slices.IndexFunc(old, func(f *fe.Fabric) bool { return f.Admin == c.PA }); i >= 0 {
			next.Partitions = old[i].Partitions
		} else {
			next.Partitions = analysis.NewPartitions(c.Client)
		}
		fabrics = append(fabrics, next)
	}
	q.reports.apply(collectors)
	q.fabrics.Store(&fabrics)

	if len(fabrics) == 0 {
		q.close()
		return
	}
	if q.stopUnix == nil {
		q.stopUnix = q.serve(q.listenUnix)
	}
	stopListener(&q.stopTCP)
	if cfg.Listen != "" {
		q.stopTCP = q.serve(func() (net.Listener, error) { return listenTCP(cfg) })
	}
}

func (q *queries) close() {
	stopListener(&q.stopUnix)
	stopListener(&q.stopTCP)
}

func stopListener(stop *func()) {
	if *stop != nil {
		(*stop)()
		*stop = nil
	}
}

// serve starts a goroutine that listens as soon as it can. The function
// returned ends it.
func (q *queries) serve(listen func() (net.Listener, error)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for logged := ""; ctx.Err() == nil; {
			listener, err := listen()
			if err == nil {
				q.log.Info("answering queries", zap.Stringer("address", listener.Addr()))
				q.server.Serve(ctx, listener)
				return
			}
			if err.Error() != logged {
				logged = err.Error()
				q.log.Error("cannot listen for queries; will keep trying", zap.Error(err))
			}
			select {
			case <-ctx.Done():
			case <-time.After(listenRetry):
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

func (q *queries) listenUnix() (net.Listener, error) {
	gid := fe.NoGroup // only root can give a file to another group
	if group, err := user.LookupGroup(q.pcp.Get("PCP_GROUP")); err == nil && os.Geteuid() == 0 {
		if gid, err = strconv.Atoi(group.Gid); err != nil {
			return nil, err
		}
	}
	return fe.ListenUnix(fe.SocketPath(q.pcp.Get("PCP_RUN_DIR")), gid)
}

func listenTCP(cfg *config.Config) (_ net.Listener, err error) {
	var security *tls.Config
	if cfg.TLSCert != "" {
		if security, err = (fe.Credentials{Certificate: cfg.TLSCert, Key: cfg.TLSKey, Authority: cfg.TLSClientCA}).Server(); err != nil {
			return nil, err
		}
	}
	return fe.ListenTCP(cfg.Listen, security)
}
