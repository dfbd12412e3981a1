package pmda

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const maxConfigSize = 1 << 20

// ErrNoPCP reports that there is no pcp.conf.
var ErrNoPCP = errors.New("PCP is not installed, or PCP_CONF or PCP_DIR is wrong")

// Config holds the settings of a PCP installation. The zero value knows only
// those in the environment.
type Config struct {
	Path     string // of pcp.conf
	settings map[string]string
}

// LoadConfig reads $PCP_CONF, or else $PCP_DIR/etc/pcp.conf. If that does not
// exist, the error wraps ErrNoPCP.
func LoadConfig() (Config, error) {
	path := cmp.Or(os.Getenv("PCP_CONF"), os.Getenv("PCP_DIR")+"/etc/pcp.conf")
	text, err := readLimited(path, maxConfigSize)
	if errors.Is(err, fs.ErrNotExist) {
		return Config{}, fmt.Errorf("%w: %w", ErrNoPCP, err)
	}
	if err != nil {
		return Config{}, fmt.Errorf("reading PCP's settings: %w", err)
	}
	c := Config{Path: path, settings: parseSettings(text)}
	if c.Get("PCP_VAR_DIR") == "" {
		return Config{}, fmt.Errorf("%s does not set PCP_VAR_DIR; it should be ASCII lines of NAME=VALUE", path)
	}
	return c, nil
}

func parseSettings(text string) map[string]string {
	settings := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, ok := strings.Cut(line, "=")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if !ok || strings.HasPrefix(name, "#") {
			continue
		}
		settings[name] = bareValue(value)
	}
	return settings
}

// bareValue removes quotes and a trailing comment, as the shell does for PCP's scripts.
func bareValue(value string) string {
	if strings.HasPrefix(value, `"`) || strings.HasPrefix(value, "'") {
		quoted, _, _ := strings.Cut(value[1:], value[:1])
		return quoted
	}
	value, _, _ = strings.Cut(value, " #")
	value, _, _ = strings.Cut(value, "\t#")
	return strings.TrimSpace(value)
}

// Get returns a setting such as PCP_LOG_DIR, or "". The environment overrides
// the file.
func (c Config) Get(name string) string { return cmp.Or(os.Getenv(name), c.settings[name]) }

// InFile returns a setting as pcp.conf has it, whatever the environment says.
func (c Config) InFile(name string) string { return c.settings[name] }

// CachePath returns where PCP keeps the numbers of an instance domain.
func (c Config) CachePath(indom InDom) string {
	return filepath.Join(c.Get("PCP_VAR_DIR"), "config", "pmda", indom.String())
}

// Version returns the version of PCP that is installed.
func (c Config) Version() (Version, error) {
	var v Version
	text := c.Get("PCP_VERSION")
	if _, err := fmt.Sscanf(text, "%d.%d.%d", &v.Major, &v.Minor, &v.Patch); err != nil {
		return Version{}, fmt.Errorf("PCP_VERSION is %q, not a version like 6.0.3", text)
	}
	return v, nil
}

// Version is a release of PCP.
type Version struct{ Major, Minor, Patch int }

// AtLeast reports whether v is the given release or a later one.
func (v Version) AtLeast(major, minor, patch int) bool {
	return cmp.Or(cmp.Compare(v.Major, major), cmp.Compare(v.Minor, minor), cmp.Compare(v.Patch, patch)) >= 0
}

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Patch) }
