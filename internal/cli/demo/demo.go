// Package demo shows the agent at work without InfiniBand: a simulated fabric
// in this process, and the real agent under a private pmcd.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"pmdaib/internal/device/ibsim"
	"pmdaib/internal/metrics"
	"pmdaib/internal/pcp/pmcd"
	"pmdaib/internal/sim"
	"pmdaib/pmda"
)

const (
	roundTrip = 200 * time.Microsecond
	meanLoad  = 0.2
	seed      = 1

	// The name map is off so that the site's names stay out of the demo.
	agentConfig = "fabric via ibsim0:1\nsweep = 1s\nnode_name_map = \"\"\n"

	installAdvice = "the demo needs Performance Co-Pilot; install it with `apt install pcp` or `dnf install pcp`"
)

// Options say how long the demo lasts and what it leaves.
type Options struct {
	// Duration is the time for which live rates are shown.
	Duration time.Duration
	// Keep leaves everything running after the tour, until the context ends.
	Keep bool
}

// stage is what the tour runs against.
type stage struct {
	Options
	out     io.Writer
	self    string // this program
	socket  string // the simulator's
	web     string // the agent's address, if the demo is kept
	fabric  *sim.Fabric
	planted sim.Planted
	pmcd    *pmcd.Server
}

// Run gives the tour, and removes what it started. The end of ctx cuts it short,
// which is no error.
func Run(ctx context.Context, options Options, out io.Writer) (err error) {
	// Each child is set to die with the thread that started it, so that none
	// survives a kill -9 of the demo. This thread must therefore outlive them.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	if err := findPCP(); err != nil {
		return fmt.Errorf("%s (%w)", installAdvice, err)
	}
	s := &stage{Options: options, out: out}
	s.self, err = os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "pmdaib-demo-")
	if err != nil {
		return fmt.Errorf("%w; set TMPDIR to a folder that you can write to", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	s.socket = fmt.Sprintf("%s-%d", strings.TrimPrefix(filepath.Base(dir), "pmdaib-"), os.Getpid())
	simulator, err := s.startFabric()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, simulator.Close()) }()

	s.pmcd, err = pmcd.New(dir)
	if err != nil {
		return fmt.Errorf("%w; the demo's folder is made in TMPDIR", err)
	}
	defer s.pmcd.Stop()
	err = s.startAgent(ctx)
	if err == nil {
		err = s.tour(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func findPCP() error {
	pcp, err := pmda.LoadConfig()
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("there is no pcp.conf")
	} else if err != nil {
		return err
	}
	// pcp.conf also comes with PCP's libraries, so it does not prove that the programs are installed.
	for _, program := range []string{filepath.Join(pcp.Get("PCP_BINADM_DIR"), "pmcd"), "pminfo", "pmval"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is missing", program)
		}
	}
	return nil
}

func (s *stage) startFabric() (server *ibsim.Server, err error) {
	s.fabric = sim.Small()
	s.fabric.SetRoundTrip(roundTrip)
	s.fabric.SetVariedLoad(meanLoad, seed)
	s.planted, err = s.fabric.Plant(seed)
	if err != nil {
		return nil, err
	}
	return ibsim.Listen(s.socket, s.fabric)
}

func (s *stage) startAgent(ctx context.Context) error {
	config := agentConfig
	if s.Keep {
		port, err := pmcd.FreePort()
		if err != nil {
			return err
		}
		s.web = fmt.Sprintf("127.0.0.1:%d", port)
		config += "web = " + s.web + "\n"
	}
	if err := os.WriteFile(s.configPath(), []byte(config), 0o600); err != nil {
		return err
	}
	return s.pmcd.Start(ctx, pmcd.Agent{
		Name: "infiniband", Domain: metrics.DefaultDomain, Symbol: "IB", PMNS: metrics.GeneratedFiles()["pmns"],
		Command: []string{s.self, "--ibsim", s.socket, "-c", s.configPath()},
		Env:     []string{"SIM_HOST=" + s.fabric.Origin().Node.Name()},
	})
}

func (s *stage) configPath() string { return s.pmcd.Path("config") }
