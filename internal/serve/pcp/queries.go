package pcp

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
	"pmdaib/internal/config"
	"pmdaib/internal/pace"
	"pmdaib/internal/read"
	"pmdaib/internal/read/partitions"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/serve/web"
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
	// offered holds the same fabrics by their collectors.
	offered map[*read.Collector]*fe.Fabric

	// Each is nil while there is no such listener.
	stopUnix, stopTCP func()
}

func newQueries(options Options) *queries {
	q := &queries{pcp: options.PCP, log: options.Log}
	q.fabrics.Store(new([]*fe.Fabric))
	q.server = fe.NewServer(func() []*fe.Fabric { return *q.fabrics.Load() }, q.log)
	q.server.Handle(web.Attribute, reportHandler(options.Ibsim != ""))
	return q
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

// administrator returns that of a fabric in the config.
func (q *queries) administrator(via config.Via) *analysis.Administrator {
	fabrics := *q.fabrics.Load()
	return fabrics[slices.IndexFunc(fabrics, func(f *fe.Fabric) bool { return f.Name == via.String() })].Admin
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
			pace.Sleep(ctx, listenRetry)
		}
	}()
	return func() {
		cancel()
		<-done
	}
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
