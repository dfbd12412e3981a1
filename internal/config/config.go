// Package config reads the agent's configuration: the stock agent's port
// lines, fabric lines and settings. docs/configuration.md is the reference.
package config

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"pmdaib/internal/finding"
	"pmdaib/internal/text/textfile"
	"pmdaib/mad"
)

// MaxSize is the most that a config file may hold, or a config program print.
const MaxSize = 32 << 20

// Config is what the agent monitors and how. Paths in it are absolute.
type Config struct {
	Ports   []Port // if empty, the local ports are monitored
	Fabrics []Via  // one for each fabric to sweep

	Sweep      time.Duration
	Rediscover time.Duration
	Expire     time.Duration
	Clear      ClearPolicy
	// Diagnostics is how often a collector reads modules, bit errors and the health of devices, or 0 for never.
	Diagnostics time.Duration

	MKeyFile string
	MKey     mad.Key // the content of MKeyFile; without one, use [Diagnostics]
	// PortKeyFiles need not exist yet; see [PortKeys].
	PortKeyFiles PortKeyFiles

	IncludeDevices []string // globs; see [Config.WantsDevice]
	ExcludeDevices []string
	ExcludeNodes   Selector
	Groups         []Group

	NodeNameMap string   // need not exist if it is [DefaultNodeNameMap]; "" for none
	Baselines   []string // topology files, at most one a fabric
	Plans       []string // cabling plans
	FabricLanes bool
	Share       Share
	Images      int
	// SlurmJobs has a collector learn the running jobs from squeue.
	SlurmJobs bool

	Thresholds finding.Thresholds
	// MaxStall is the share of the time, from 0 to 1, for which a port may be stalled without a finding.
	MaxStall float64
	// Hold is how long a finding outlasts its last sign, and History how long it is kept after its end.
	Hold, History time.Duration

	// Listen is "" for no TCP. The TLS files are all set or all "", and are
	// set whenever Listen is not a loopback address.
	Listen      string
	TLSCert     string
	TLSKey      string
	TLSClientCA string

	// Web is the address of the live page and of /metrics, or "" for none. WebConfig
	// names the file with its TLS and users, and is set whenever Web is not a loopback address.
	Web, WebConfig string
}

// Via is the local port through which queries leave.
type Via struct {
	Device string
	Port   uint8
}

func (v Via) String() string { return fmt.Sprintf("%s:%d", v.Device, v.Port) }

// Port is a port that the config names.
type Port struct {
	Name   string // its instance name: unique, printable and without spaces
	GUID   mad.GUID
	Number uint8
	Via    Via
	Line   int // where the config names it
}

// Group is a named set of nodes whose ports are summed up together.
type Group struct {
	Name     string
	Selector Selector
}

// ClearPolicy says on which ports the agent may clear a narrow counter.
type ClearPolicy uint8

// The policies, each allowing more than the one before.
const (
	ClearNone  ClearPolicy = iota
	ClearPorts             // local and configured ports
	ClearAuto              // discovered ports too, but only counters that are full or about to be
	ClearAll               // discovered ports too, as soon as a counter passes its hiwat
)

var clearNames = [...]string{ClearNone: "none", ClearPorts: "ports", ClearAuto: "auto", ClearAll: "all"}

func (p ClearPolicy) String() string { return clearNames[p] }

// WantsDevice applies include_devices and exclude_devices to a device's name.
func (c *Config) WantsDevice(name string) bool {
	return (len(c.IncludeDevices) == 0 || matchesAny(c.IncludeDevices, name)) && !matchesAny(c.ExcludeDevices, name)
}

// Default returns the config of an empty file.
func Default() *Config {
	return newParser(&textfile.File{}).config
}

// Load reads the file at path or, if it is executable, runs it and reads its
// output. Each bad line is left out and yields a problem, a [*textfile.Error].
// If the file as a whole is unusable, Load returns an error together with the
// default config with clearing off, which is safe to run on.
func Load(ctx context.Context, path string) (config *Config, problems []error, err error) {
	file, err := read(ctx, path)
	return parseOrFallBack(file, err)
}

// LoadIfPresent is [Load] for the default path, where no file is an empty config.
func LoadIfPresent(ctx context.Context, path string) (config *Config, problems []error, err error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return Default(), nil, nil
	}
	return Load(ctx, path)
}

// Parse is [Load] for a stream. Relative paths start from the folder of name.
func Parse(name string, r io.Reader) (config *Config, problems []error, err error) {
	return parseOrFallBack(textfile.Read(name, r, MaxSize))
}

func parseOrFallBack(file *textfile.File, err error) (*Config, []error, error) {
	if err != nil {
		config := Default()
		config.Clear = ClearNone // the file may have said so
		return config, nil, err
	}
	p := newParser(file)
	p.parse()
	return p.config, p.problems, nil
}

func read(ctx context.Context, path string) (*textfile.File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
		return runProgram(ctx, path)
	}
	return textfile.ReadFile(path, MaxSize)
}

// WriteNew creates a config of port lines, which the stock agent reads too.
// If path exists it changes nothing, and the error matches [fs.ErrExist].
func WriteNew(path string, ports []Port) error {
	var text []byte
	for _, port := range ports {
		text = fmt.Appendf(text, "%s %#x %d via %s\n", port.Name, uint64(port.GUID), port.Number, port.Via)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	err = errors.Join(err, file.Close())
	if err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
