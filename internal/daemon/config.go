package daemon

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/serve/httpd"
	"pmdaib/internal/text/textfile"
	"pmdaib/pmda"
)

// DefaultConfigPath returns where the config is, as for the stock agent.
func DefaultConfigPath(pcp pmda.Config) string {
	return filepath.Join(pcp.Get("PCP_PMDAS_DIR"), "infiniband", "config")
}

// LoadConfig reads the config at path or, if that is "", the default one, which need not exist.
func LoadConfig(ctx context.Context, pcp pmda.Config, path string) (cfg *config.Config, problems []error, err error) {
	load := config.Load
	if path == "" {
		load, path = config.LoadIfPresent, DefaultConfigPath(pcp)
	}
	cfg, problems, err = load(ctx, path)
	if cfg.Web != "" {
		if err := httpd.Check(cfg.Web, cfg.WebConfig); err != nil {
			problems = append(problems, &textfile.Error{File: path, Cause: fmt.Errorf("web: %w (nothing is served until this is fixed)", err)})
		}
	}
	return cfg, problems, err
}

// loaded is a config, and the count of what was wrong with it.
type loaded struct {
	*config.Config
	problems int
}

// standby is the config that monitors nothing.
func standby() loaded {
	cfg := config.Default()
	cfg.ExcludeDevices = []string{"*"}
	return loaded{Config: cfg}
}

// configReader reads the config apart from the rest of the daemon, since an
// executable one may take much longer than pmcd waits for an agent.
type configReader struct {
	pcp     pmda.Config
	path    string
	log     *zap.Logger
	configs chan loaded
}

// run delivers the config at once and after each hangup, until ctx ends.
func (r *configReader) run(ctx context.Context, hangups <-chan os.Signal) {
	for {
		select {
		case r.configs <- r.read(ctx):
		case <-ctx.Done():
			return
		}
		select {
		case <-hangups:
		case <-ctx.Done():
			return
		}
	}
}

func (r *configReader) read(ctx context.Context) loaded {
	cfg, problems, err := LoadConfig(ctx, r.pcp, r.path)
	if err != nil {
		problems = append(problems, err)
	}
	for _, problem := range problems {
		// Each has its own message, so that the limit on repeats lets them all through.
		r.log.Error(problem.Error())
	}
	return loaded{cfg, len(problems)}
}
