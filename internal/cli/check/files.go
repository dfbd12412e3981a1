package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"pmdaib/internal/config"
	"pmdaib/internal/daemon"
	"pmdaib/internal/fabric"
	"pmdaib/internal/fabric/plan"
	"pmdaib/internal/serve/fe"
	"pmdaib/internal/text/plural"
	"pmdaib/mad"
	"pmdaib/pmda"
)

const (
	reloadAdvice = "then send the agent SIGHUP"
	rootAdvice   = "the agent runs as root, so check as root too: `sudo pmdaib check`"
)

// checkConfig loads the config and the files that it names, and returns the M_Key.
func (c *checker) checkConfig(ctx context.Context, pcp pmda.Config, agent registration) mad.Key {
	path := cmp.Or(c.options.ConfigPath, agent.configPath)
	if path == "" && pcp.Path == "" {
		c.heading("Config")
		c.config = config.Default()
		c.note("without PCP there is no default config; name one with -c")
	} else {
		c.loadConfig(ctx, pcp, path)
	}
	key, err := c.config.ManagementKey()
	if err != nil {
		c.fileProblem(err, "correct "+config.DiagnosticsPath+", which gives the M_Key unless mkey_file does")
	}
	c.hasKey = key != 0
	if c.hasKey {
		c.ok("the M_Key comes from %s", c.keyFile())
	}
	c.checkPortKeys()
	c.checkNames()
	c.checkBaselines()
	c.checkPlans()
	c.checkTLS()
	return key
}

func (c *checker) checkPortKeys() {
	c.portKeys.Follow(c.config.PortKeyFiles)
	problems := c.portKeys.Problems()
	for _, problem := range problems {
		c.fileProblem(problem, "correct the file; the agent reads it again by itself")
	}
	for i, kind := range config.PortKeyKinds {
		if path := c.config.PortKeyFiles[i]; path != "" && len(problems) == 0 {
			c.ok("each port's %s comes from %s", kind.Key, path)
		}
	}
}

// portKeyFile returns the config's file of the keys of a class, or "".
func (c *checker) portKeyFile(class mad.Class) string {
	return c.config.PortKeyFiles[slices.IndexFunc(config.PortKeyKinds[:], func(kind config.PortKeyKind) bool { return kind.Class == class })]
}

func (c *checker) keyFile() string { return cmp.Or(c.config.MKeyFile, config.DiagnosticsPath) }

func (c *checker) loadConfig(ctx context.Context, pcp pmda.Config, path string) {
	shown := cmp.Or(path, daemon.DefaultConfigPath(pcp))
	c.heading("Config %s", shown)
	cfg, problems, err := daemon.LoadConfig(ctx, pcp, path)
	c.config = cfg
	if err != nil {
		c.fileProblem(err, "repair the file, "+reloadAdvice+"; an agent that starts without it reads the local ports and clears nothing")
		return
	}
	for i, problem := range problems {
		if i < len(problems)-1 && !errors.Is(problem, fs.ErrPermission) {
			c.problem(problem.Error(), "")
		} else {
			c.fileProblem(problem, "correct the config, "+reloadAdvice+"; what follows is checked without the bad lines")
		}
	}
	ports := "the local ports"
	if len(cfg.Ports) > 0 {
		ports = plural.Of(len(cfg.Ports), "configured port")
	}
	if len(cfg.Fabrics) > 0 {
		ports += " and " + plural.Of(len(cfg.Fabrics), "fabric")
	}
	if _, err := os.Lstat(shown); err != nil {
		c.ok("there is no such file, and none is needed: the agent monitors %s", ports)
	} else {
		c.ok("the agent monitors %s, with clear = %v", ports, cfg.Clear)
	}
	if len(cfg.Fabrics) > 0 && cfg.Clear == config.ClearAuto {
		c.note("the agent clears a narrow counter of the fabric once it is full or about to be, which other tools will see; `clear = ports` forbids that")
	}
	if len(cfg.Fabrics) > 0 && cfg.Clear == config.ClearAll {
		c.note("the agent clears narrow counters all over the fabric when half full, which other tools will see")
	}
}

func (c *checker) fileProblem(err error, fix string) {
	if errors.Is(err, fs.ErrPermission) && os.Geteuid() != 0 {
		fix = rootAdvice
	}
	c.problem(err.Error(), fix)
}

func (c *checker) checkNames() {
	if len(c.config.Fabrics) == 0 && c.config.NodeNameMap == config.DefaultNodeNameMap {
		return // only a collector reads it, and nobody asked for this one
	}
	if names, err := c.config.LoadNames(); err != nil {
		c.fileProblem(fmt.Errorf("node_name_map: %w", err), "correct the file, "+reloadAdvice+"; without it, nodes go by their own descriptions")
	} else if len(names) > 0 {
		c.ok("node_name_map %s has %s", c.config.NodeNameMap, plural.Of(len(names), "name"))
	}
}

func (c *checker) checkBaselines() {
	for _, path := range c.config.Baselines {
		if topology, err := fabric.Load(path); err != nil {
			c.fileProblem(fmt.Errorf("baseline: %w", err), "correct the file or make a new one with `pmdaib discover`, "+reloadAdvice)
		} else {
			c.ok("baseline %s has %s", path, plural.Of(len(topology.Nodes), "node"))
		}
	}
}

func (c *checker) checkPlans() {
	for _, path := range c.config.Plans {
		if loaded, err := plan.Load(path); err != nil {
			c.fileProblem(fmt.Errorf("plan: %w", err), "correct the file or make a new one with `pmdaib discover --write-plan`, "+reloadAdvice)
		} else {
			c.ok("plan %s has %s", path, plural.Of(loaded.Cables(), "cable"))
		}
	}
}

func (c *checker) checkTLS() {
	cfg := c.config
	if cfg.TLSCert == "" {
		return
	}
	security, err := fe.Credentials{Certificate: cfg.TLSCert, Key: cfg.TLSKey, Authority: cfg.TLSClientCA}.Server()
	if err != nil {
		c.fileProblem(fmt.Errorf("TLS: %w", err), "tls_cert, tls_key and tls_client_ca must name PEM files, the first two a pair")
		return
	}
	leaf := security.Certificates[0].Leaf
	validity := fmt.Sprintf("tls_cert %s is valid from %s to %s", cfg.TLSCert, leaf.NotBefore.Format(time.DateOnly), leaf.NotAfter.Format(time.DateOnly))
	if now := time.Now(); now.Before(leaf.NotBefore) || now.After(leaf.NotAfter) {
		c.problem(validity+", so clients refuse it now", "get a new certificate, "+reloadAdvice)
	} else {
		c.ok("%s", validity)
	}
}
