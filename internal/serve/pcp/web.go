package pcp

import (
	"context"
	"net/http"

	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/pace"
	"pmdaib/internal/serve/httpd"
)

// site is the web server, while the config asks for one. One goroutine at a time calls apply and close.
type site struct {
	stop func() // nil while there is no server
}

// apply always listens afresh, so that TLS can be turned on and off.
func (s *site) apply(a *Agent, cfg *config.Config) {
	s.close()
	if cfg.Web == "" {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	s.stop = func() {
		cancel()
		<-done
	}
	go func() {
		defer close(done)
		for logged := ""; ctx.Err() == nil; pace.Sleep(ctx, listenRetry) {
			if err := a.serveWeb(ctx, cfg); err != nil && err.Error() != logged {
				logged = err.Error()
				a.options.Log.Error("cannot serve the web; will keep trying", zap.Error(err))
			}
		}
	}()
}

func (s *site) close() { stopListener(&s.stop) }

func (a *Agent) serveWeb(ctx context.Context, cfg *config.Config) error {
	server, err := httpd.Listen(cfg.Web, cfg.WebConfig)
	if err != nil {
		return err
	}
	a.options.Log.Info("serving the web", zap.Stringer("address", server.Addr()))
	routes := http.NewServeMux()
	scrapes := newScraper(a, cfg.Sweep)
	defer scrapes.followHost(ctx)()
	routes.Handle("/metrics", scrapes)
	routes.Handle("/", a.queries.livePage())
	return server.Serve(ctx, routes, a.options.Log)
}
