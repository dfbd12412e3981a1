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
	"slices"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"
	"golang.org/x/term"

	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/read"
	"pmdaib/internal/serve/pcp"
	"pmdaib/pmda"
)

// maxDomain is the largest that fits in a PMID; the one above marks dynamic names.
const maxDomain = 510

// configWait is how long pmcd's first request may wait for the config. pmcd
// drops an agent that takes five seconds.
const configWait = 2 * time.Second

// Options are the daemon's flags.
type Options struct {
	ConfigPath, LogPath string // "" for the default
	Debug               string
	Ibsim               string
	Domain              uint32
}

// Run serves pmcd on the standard input and output, until it closes them or ctx ends.
func Run(ctx context.Context, options Options) error {
	if options.Domain < 1 || options.Domain > maxDomain {
		return fmt.Errorf("the domain must be from 1 to %d", maxDomain)
	}
	if term.IsTerminal(int(os.Stdin.Fd())) {
		return errors.New("the agent is for pmcd to start; run Install to register it, or see pmdaib --help")
	}
	conf, err := pmda.LoadConfig()
	if err != nil {
		return err
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	conn, err := pmda.Handshake(os.Stdin, os.Stdout)
	if err != nil {
		return err
	}
	log := openLog(conf, options)
	reader := &configReader{pcp: conf, path: options.ConfigPath, log: log, configs: make(chan loaded)}
	var reading sync.WaitGroup
	defer reading.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	reading.Go(func() { reader.run(ctx, hangups) })

	err = serve(ctx, conn, pcp.Options{Domain: options.Domain, PCP: conf, Ibsim: options.Ibsim, Log: log}, reader.configs)
	log.Info("stopped", zap.Error(err))
	return err
}

func serve(ctx context.Context, conn *pmda.Conn, options pcp.Options, configs <-chan loaded) error {
	log, first, configured := options.Log, standby(), false
	select {
	case first = <-configs:
		configured = true
	case <-time.After(configWait):
		log.Warn("monitoring nothing until the config has been read")
	}
	tuneRuntime(first.Config)
	a := pcp.New(options, first.Config, first.problems)
	defer a.Close()
	log.Info("started", zap.Int("pid", os.Getpid()), zap.Int("configured_ports", len(first.Ports)), zap.Int("fabrics", len(first.Fabrics)))

	// This goroutine ends with the pipe, or else with the process: nothing can interrupt its read.
	served := make(chan error, 1)
	go func() { served <- conn.Serve(a) }()
	for {
		select {
		case next := <-configs:
			if configured && next.problems > 0 {
				a.Reject(next.problems)
				log.Error("keeping the old config")
				continue
			}
			tuneRuntime(next.Config)
			a.Reload(next.Config, next.problems)
			configured = true
			log.Info("config reloaded")
		case err := <-served:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}

// WriteConfig creates a config that names the local ports.
func WriteConfig(options Options, out io.Writer) error {
	path := options.ConfigPath
	if path == "" {
		conf, err := pmda.LoadConfig()
		if err != nil {
			return err
		}
		path = DefaultConfigPath(conf)
	}
	source := attach.NewSource(attach.Options{Ibsim: options.Ibsim})
	defer source.Close()
	devices, err := source.Devices()
	if err != nil {
		return err
	}
	ports := slices.DeleteFunc(read.LocalLines(devices), func(p config.Port) bool { return p.GUID == 0 })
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
