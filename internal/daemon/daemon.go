// Package daemon is the agent as a process: its pipes, signals, log and config file.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"

	"go.uber.org/zap"
	"golang.org/x/term"

	"pmdaib/internal/agent"
	"pmdaib/internal/attach"
	"pmdaib/internal/config"
	"pmdaib/internal/monitor"
	"pmdaib/pmda"
)

// maxDomain is the largest that fits in a PMID; the one above marks dynamic names.
const maxDomain = 510

// Options are the daemon's flags.
type Options struct {
	ConfigPath, LogPath string // "" for the default
	Debug               string
	Ibsim               string
	Domain              uint32
}

// DefaultConfigPath returns where the config is, as for the stock agent.
func DefaultConfigPath(pcp pmda.Config) string {
	return filepath.Join(pcp.Get("PCP_PMDAS_DIR"), "infiniband", "config")
}

// LoadConfig reads the config at path or, if that is "", the default one, which need not exist.
func LoadConfig(ctx context.Context, pcp pmda.Config, path string) (cfg *config.Config, problems []error, err error) {
	if path == "" {
		return config.LoadIfPresent(ctx, DefaultConfigPath(pcp))
	}
	return config.Load(ctx, path)
}

// Run serves pmcd on the standard input and output, until it closes them or ctx ends.
func Run(ctx context.Context, options Options) error {
	if options.Domain < 1 || options.Domain > maxDomain {
		return fmt.Errorf("the domain must be from 1 to %d", maxDomain)
	}
	if term.IsTerminal(int(os.Stdin.Fd())) {
		return errors.New("the agent is for pmcd to start; run Install to register it, or see pmdaib --help")
	}
	pcp, err := pmda.LoadConfig()
	if err != nil {
		return err
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	// The heap is mostly long-lived, and the agent shares its machine with real work.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}

	conn, err := pmda.Handshake(os.Stdin, os.Stdout)
	if err != nil {
		return err
	}
	log := openLog(pcp, options)
	cfg, problems := loadAndLog(ctx, pcp, options, log)
	a := agent.New(agent.Options{Domain: options.Domain, PCP: pcp, Ibsim: options.Ibsim, Log: log}, cfg, problems)
	log.Info("started", zap.Int("pid", os.Getpid()), zap.Int("configured_ports", len(cfg.Ports)), zap.Int("fabrics", len(cfg.Fabrics)))

	// This goroutine ends with the pipe, or else with the process: nothing can interrupt its read.
	served := make(chan error, 1)
	go func() { served <- conn.Serve(a) }()
	for {
		select {
		case <-hangups:
			if cfg, problems := loadAndLog(ctx, pcp, options, log); problems > 0 {
				log.Error("keeping the old config")
				a.Reject(problems)
			} else {
				a.Reload(cfg)
				log.Info("config reloaded")
			}
			continue
		case err = <-served:
		case <-ctx.Done():
		}
		a.Close()
		log.Info("stopped", zap.Error(err))
		return err
	}
}

func loadAndLog(ctx context.Context, pcp pmda.Config, options Options, log *zap.Logger) (*config.Config, int) {
	cfg, problems, err := LoadConfig(ctx, pcp, options.ConfigPath)
	if err != nil {
		problems = append(problems, err)
	}
	for _, problem := range problems {
		// Each has its own message, so that the limit on repeats lets them all through.
		log.Error(problem.Error())
	}
	return cfg, len(problems)
}

// WriteConfig creates a config that names the local ports.
func WriteConfig(options Options, out io.Writer) error {
	path := options.ConfigPath
	if path == "" {
		pcp, err := pmda.LoadConfig()
		if err != nil {
			return err
		}
		path = DefaultConfigPath(pcp)
	}
	source := attach.NewSource(attach.Options{Ibsim: options.Ibsim})
	defer source.Close()
	devices, err := source.Devices()
	if err != nil {
		return err
	}
	ports := slices.DeleteFunc(monitor.LocalLines(devices), func(p config.Port) bool { return p.GUID == 0 })
	if len(ports) == 0 {
		return errors.New("this machine has no port with a GUID, so there is nothing to write")
	}
	if err := config.WriteNew(path, ports); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and is left as it is", path)
	} else if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "Wrote %s\n", path)
	return err
}
