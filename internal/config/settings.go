package config

//go:generate go run ./gendoc ../..

import (
	"slices"
	"strings"
	"sync"
	"time"
)

// DefaultNodeNameMap is the name map that infiniband-diags reads.
const DefaultNodeNameMap = "/etc/rdma/ib-node-name-map"

// Setting is one KEY = VALUE line: how it is read and how it is documented.
type Setting struct {
	Key     string
	Value   string // the form of the value
	Default string
	Example string // a whole line, for a setting with no default

	help           string
	repeats        bool   // each line adds to the ones before
	named          string // stands for a word between the key and "="
	list           bool   // commas separate values too
	set            setter
	failSafe       func(*Config) // applied if a line for this setting is bad
	failSafeEffect string
}

// Form shows how the setting is written.
func (s *Setting) Form() string {
	return strings.TrimSpace(s.Key+" "+s.named) + " = " + s.Value
}

// Description says what the setting does.
func (s *Setting) Description() string {
	if s.repeats {
		return s.help + " May be repeated."
	}
	return s.help
}

// Settings lists every setting, in the order of the manual.
func Settings() []*Setting { return slices.Clone(settings()) }

const day = 24 * time.Hour

var settings = sync.OnceValue(func() []*Setting {
	return slices.Concat([]*Setting{{
		Key: "clear", Value: "none|ports|auto|all", Default: "auto",
		help: "Where a narrow hardware counter may be cleared. With ports, on local and configured ports once it is half full. " +
			"With auto, also on discovered ports once it is full or about to be. With all, on any port once it is half full.",
		set: setClear, failSafe: func(c *Config) { c.Clear = ClearNone }, failSafeEffect: "no counter is cleared",
	}, {
		Key: "mkey_file", Value: "FILE", Example: "mkey_file = /etc/rdma/mkey",
		help: "A file that only root can read, holding the subnet's M_Key. Without it the key is m_key in " + DiagnosticsPath + ".",
		set:  setMKeyFile,
	}, portKeySetting(0), portKeySetting(1), portKeySetting(2), {
		Key: "include_devices", Value: "GLOB...", Example: "include_devices = mlx5_*", repeats: true, list: true,
		help: "Monitor only the local devices that match.",
		set:  addGlobs(func(c *Config) *[]string { return &c.IncludeDevices }),
	}, {
		Key: "exclude_devices", Value: "GLOB...", Example: "exclude_devices = mlx5_bond_* rxe*", repeats: true, list: true,
		help: "Leave out the local devices that match, even if included.",
		set:  addGlobs(func(c *Config) *[]string { return &c.ExcludeDevices }),
	}, {
		Key: "sweep", Value: "DURATION", Default: "10s",
		help: "How often a fabric's counters are read, from 100ms to 1d.",
		set:  setDuration(100*time.Millisecond, day, func(c *Config) *time.Duration { return &c.Sweep }),
	}, {
		Key: "rediscover", Value: "DURATION", Default: "5m",
		help: "How often a fabric's topology is discovered again, from 100ms to 7d.",
		set:  setDuration(100*time.Millisecond, 7*day, func(c *Config) *time.Duration { return &c.Rediscover }),
	}, {
		Key: "expire", Value: "DURATION", Default: "24h",
		help: "How long a node that has left the fabric stays listed, from 100ms to 365d.",
		set:  setDuration(100*time.Millisecond, 365*day, func(c *Config) *time.Duration { return &c.Expire }),
	}, {
		Key: "exclude_nodes", Value: "SELECTOR...", Example: `exclude_nodes = type:aggregation name:"test rig*"`, repeats: true, list: true,
		help: "Do not read the counters of the fabric nodes that match.",
		set:  func(p *parser, values []string) error { return p.config.ExcludeNodes.Add(values...) },
	}, {
		Key: "fabric_lanes", Value: "on|off", Default: "off",
		help: "Read lane and FEC counters in every sweep, which takes more queries for each port.",
		set:  setSwitch(func(c *Config) *bool { return &c.FabricLanes }),
	}, {
		Key: "diagnostics", Value: "off|DURATION", Default: "off",
		help: "How often a collector reads the cables, bit error ratios, temperatures and fans of NVIDIA's devices, from 100ms to 1d. 5m suits most fabrics.",
		set:  setDiagnostics,
	}, {
		Key: "node_name_map", Value: "FILE", Default: DefaultNodeNameMap,
		help: `Names that replace node descriptions, in the format of infiniband-diags. The default need not exist, and "" means none.`,
		set:  setPath(func(c *Config) *string { return &c.NodeNameMap }),
	}, {
		Key: "baseline", Value: "FILE", Example: "baseline = /etc/rdma/fabric.topology", repeats: true,
		help: "A file that shows a fabric as it should be cabled, from pmdaib discover, ibnetdiscover or ibdiagnet. Give one for each fabric.",
		set:  addFile(func(c *Config) *[]string { return &c.Baselines }),
	}, {
		Key: "plan", Value: "FILE", Example: "plan = /etc/rdma/cabling.csv", repeats: true,
		help: "A cabling plan by name, as CSV, an .xlsx workbook or ibdm's .topo. It covers the nodes that it names, and the baseline covers the rest.",
		set:  addFile(func(c *Config) *[]string { return &c.Plans }),
	}, {
		Key: "share", Value: "K/N", Default: "1/1",
		help: "Sweep share K of the nodes, as one of N collectors on a fabric. N is at most 1024.",
		set:  setShare, failSafe: func(c *Config) { c.Fabrics = nil }, failSafeEffect: "no fabric is swept",
	}, {
		Key: "group", named: "NAME", Value: "SELECTOR...", Example: "group storage = name:oss* name:mds*", repeats: true, list: true,
		help: "A performance group of the nodes that match. NAME is under 64 bytes and is not All, HFIs or SWs.",
		set:  addToGroup,
	}, {
		Key: "images", Value: "NUMBER", Default: "10",
		help: "How many sweeps are kept for pmdaib query, from 1 to 1000.",
		set:  setNumber(1, 1000, func(c *Config) *int { return &c.Images }),
	}, {
		Key: "hold", Value: "DURATION", Default: "15m",
		help: "How long a finding of errors, flaps, discards or an event stays open after its last sign, from 100ms to 7d.",
		set:  setDuration(100*time.Millisecond, 7*day, func(c *Config) *time.Duration { return &c.Hold }),
	}, {
		Key: "history", Value: "DURATION", Default: "90d",
		help: "How long findings are kept after their end, from 1s to 3650d.",
		set:  setDuration(time.Second, 3650*day, func(c *Config) *time.Duration { return &c.History }),
	}, {
		Key: "jobs", Value: "off|slurm", Default: "off",
		help: "Learn the running jobs, so as to give each its traffic and findings. With slurm, a collector runs squeue from the PATH.",
		set:  setJobs,
	}}, thresholdSettings(), []*Setting{{
		Key: "listen", Value: "ADDRESS:PORT", Example: "listen = 127.0.0.1:3245",
		help: "Answer pmdaib query on TCP as well as on the Unix socket. An address other than loopback needs all three TLS settings.",
		set:  setAddress(3245, func(c *Config) *string { return &c.Listen }),
	}, {
		Key: "tls_cert", Value: "FILE", Example: "tls_cert = /etc/pki/pmdaib/server.crt",
		help: "The listener's certificate chain, in PEM.",
		set:  setPath(func(c *Config) *string { return &c.TLSCert }),
	}, {
		Key: "tls_key", Value: "FILE", Example: "tls_key = /etc/pki/pmdaib/server.key",
		help: "The listener's private key, in PEM.",
		set:  setPath(func(c *Config) *string { return &c.TLSKey }),
	}, {
		Key: "tls_client_ca", Value: "FILE", Example: "tls_client_ca = /etc/pki/pmdaib/clients.crt",
		help: "The authorities, in PEM, that a client's certificate must come from.",
		set:  setPath(func(c *Config) *string { return &c.TLSClientCA }),
	}, {
		Key: "web", Value: "ADDRESS:PORT", Example: "web = 127.0.0.1:9315",
		help: "Serve the live page, and /metrics for Prometheus. An address other than loopback needs web_config, with TLS and authentication.",
		set:  setAddress(9315, func(c *Config) *string { return &c.Web }),
	}, {
		Key: "web_config", Value: "FILE", Example: "web_config = /etc/pmdaib/web.yml",
		help: "The certificate and the users of web, in the format of the --web.config.file of Prometheus's exporters.",
		set:  setPath(func(c *Config) *string { return &c.WebConfig }), failSafe: func(c *Config) { c.Web = "" }, failSafeEffect: "web is off",
	}})
})

// findSetting returns the setting with that key or, failing that, the one that
// was most likely meant, if any.
func findSetting(key string) (found *Setting, exact bool) {
	key = strings.ReplaceAll(strings.ToLower(key), "-", "_")
	best := 3 // edits; any more is another word
	for _, setting := range settings() {
		if key == setting.Key {
			return setting, true
		}
		if len(key) >= 2*len(setting.Key) {
			continue
		}
		distance := editDistance(key, setting.Key)
		if len(key) >= 4 && (strings.HasPrefix(key, setting.Key) || strings.Contains(setting.Key, key)) {
			distance = min(distance, 2)
		}
		if distance < best {
			found, best = setting, distance
		}
	}
	return found, false
}
