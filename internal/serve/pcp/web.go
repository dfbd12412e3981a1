package pcp

import (
	"context"
	"net/http"

	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/serve/httpd"
)

// site is the web server, while the config asks for one. One goroutine at a time calls apply and close.
type site struct {
	stop func() // nil while there is no server
}

// apply always listens afresh, so that TLS can be turned on and off.
func (s *site) apply(a *Agent, cfg *config.Config) {
	s.close()
	if cfg.Web != "" {
		s.stop = keepTrying(a.options.Log, "cannot serve the web", func(ctx context.Context) error { return a.serveWeb(ctx, cfg) })
	}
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
