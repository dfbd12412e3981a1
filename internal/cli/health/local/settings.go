package local

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"pmdaib/internal/cli/check"
	"pmdaib/internal/config"
	"pmdaib/internal/daemon"
	"pmdaib/internal/device/host"
	"pmdaib/internal/finding"
	"pmdaib/internal/metrics"
	"pmdaib/internal/store"
	"pmdaib/mad"
	"pmdaib/pmda"
)

// Agent says where the agent keeps its files. They need not exist, and "" means none.
type Agent struct {
	ConfigPath string
	State      store.Folder
}

// FindAgent returns the files of this machine's agent. Its saved links say
// nothing of a simulated or captured host, so there they are left out.
func FindAgent(ibsim string) (agent Agent) {
	pcp, err := pmda.LoadConfig()
	if err != nil {
		return agent
	}
	agent.ConfigPath = cmp.Or(check.RegisteredConfig(pcp), daemon.DefaultConfigPath(pcp))
	if ibsim == "" && os.Getenv(host.RootVariable) == "" {
		agent.State = store.Folder(filepath.Dir(pcp.CachePath(pmda.NewInDom(metrics.DefaultDomain, 0))))
	}
	return agent
}

// settings is the part of the config that decides what is a finding.
type settings struct {
	Include    []string                `json:"include_devices,omitempty"`
	Exclude    []string                `json:"exclude_devices,omitempty"`
	Thresholds map[string]finding.Rate `json:"thresholds"`
	Hold       time.Duration           `json:"hold"`
}

func (c *checker) loadConfig(ctx context.Context) {
	path, load := c.ConfigPath, config.Load
	if path == "" {
		path, load = c.Agent.ConfigPath, config.LoadIfPresent
		// Such a program is written to run once, at the agent's start, and may scan the whole fabric.
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			c.config = config.Default()
			c.config.Clear = config.ClearNone // The program may say so.
			c.note("The agent's config %s is a program, which is run only if --config names it.", path)
			return
		}
	}
	cfg, problems, err := load(ctx, path)
	// An ordinary user cannot open the key's file, which costs no other setting.
	problems = slices.DeleteFunc(problems, func(problem error) bool { return errors.Is(problem, fs.ErrPermission) })
	if len(problems) > 0 {
		err = problems[0]
	}
	c.config, c.configIsSound = cfg, err == nil
	if err != nil {
		c.note("The config is faulty: %v.", err)
	}
}

// settleSettings falls back on the last sound config. A bad one reaches every
// node at once, and may have lost the line that excuses a port or its errors.
func (c *checker) settleSettings() {
	cfg, last := c.config, c.state.Settings
	switch {
	case c.configIsSound:
		c.state.Settings = &settings{Include: cfg.IncludeDevices, Exclude: cfg.ExcludeDevices, Hold: cfg.Hold, Thresholds: map[string]finding.Rate{}}
		for symptom, row := range finding.Symptoms {
			c.state.Settings.Thresholds[row.Name] = cfg.Thresholds[symptom]
		}
	case last != nil:
		c.note("The devices, thresholds and hold are those of the last sound config.")
		cfg.IncludeDevices, cfg.ExcludeDevices, cfg.Hold = last.Include, last.Exclude, last.Hold
		for symptom, row := range finding.Symptoms {
			if rate := last.Thresholds[row.Name]; rate.Period > 0 {
				cfg.Thresholds[symptom] = rate
			}
		}
	}
}

func (c *checker) wantsDevice(name string) bool {
	return c.config.WantsDevice(name) && (c.Device == "" || c.Device == name)
}

func (c *checker) wantsPort(device string, number uint8) bool {
	return c.wantsDevice(device) && (c.Port == 0 || c.Port == number)
}

func (c *checker) clientOptions() mad.Options {
	// The key is valid despite an error, and one that is missing shows as a silent switch.
	key, _ := c.config.ManagementKey()
	files := c.config.PortKeyFiles
	for i, path := range c.KeyFiles {
		files[i] = cmp.Or(path, files[i])
	}
	keys := new(config.PortKeys)
	keys.Follow(files)
	for _, problem := range keys.Problems() {
		c.note("Keys were not read: %v.", problem)
	}
	return mad.Options{MKey: cmp.Or(c.MKey, key), Keyring: &keys.Ring, Timeout: c.Timeout}
}
