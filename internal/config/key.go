package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"pmdaib/internal/program"
	"pmdaib/internal/text/textfile"
	"pmdaib/mad"
)

// DiagnosticsPath is where infiniband-diags keeps its defaults.
const DiagnosticsPath = "/etc/infiniband-diags/ibdiag.conf"

const maxKeyFileSize = 64 << 10

var errNotPrivate = errors.New("must be a file that only root can open: use chown root and chmod 600")

// ParseKey reads a key as OpenSM and infiniband-diags do. Its error never
// repeats the text.
func ParseKey(text string) (mad.Key, error) {
	key, err := strconv.ParseUint(text, 0, 64)
	if err != nil {
		return 0, errors.New("want a 64-bit number, with 0x before a hexadecimal one")
	}
	return mad.Key(key), nil
}

// readSecret reads a file that others cannot open.
func readSecret(path string, maxSize int64) (*textfile.File, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO must not hang the agent
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || !program.HasTrustedOwner(info) || !isPrivate(path, info) {
		return nil, fmt.Errorf("%s %w", path, errNotPrivate)
	}
	return textfile.Read(path, f, maxSize)
}

// isPrivate reports whether a file's mode keeps others out, or else that of the
// folder that really holds it. A hard link would be a way around that folder.
func isPrivate(path string, info fs.FileInfo) bool {
	if info.Mode()&0o077 == 0 {
		return true
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return false
	}
	folder, err := os.Stat(filepath.Dir(target))
	return err == nil && program.HasTrustedOwner(folder) && folder.Mode()&0o011 == 0 && info.Sys().(*syscall.Stat_t).Nlink <= 1
}

// ReadKeyFile reads a file that holds one key and that others cannot open.
func ReadKeyFile(path string) (mad.Key, error) {
	file, err := readSecret(path, maxKeyFileSize)
	if err != nil {
		return 0, err
	}
	var words []string
	for _, line := range file.Lines() {
		line, _, _ = strings.Cut(line, "#")
		words = append(words, strings.Fields(line)...)
	}
	if len(words) != 1 {
		return 0, file.Errorf(0, "want the key and nothing else")
	}
	key, err := ParseKey(words[0])
	if err != nil {
		return 0, file.Errorf(0, "%w", err)
	}
	return key, nil
}

// ManagementKey returns the M_Key from mkey_file, or else from ibdiag.conf. The
// key is valid even if there is an error, which concerns that file's other lines.
func (c *Config) ManagementKey() (mad.Key, error) {
	if c.MKeyFile != "" {
		return c.MKey, nil
	}
	site, err := ReadDiagnostics(DiagnosticsPath)
	return site.MKey, err
}

// Diagnostics holds a site's defaults for infiniband-diags. Zero means unset.
type Diagnostics struct {
	MKey    mad.Key
	CA      string
	Port    uint8
	Timeout time.Duration
}

// ReadDiagnostics reads an ibdiag.conf, which need not exist. If some lines are
// bad, it returns the values of the good ones together with an error.
func ReadDiagnostics(path string) (Diagnostics, error) {
	var d Diagnostics
	file, err := textfile.ReadFile(path, maxKeyFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		return d, nil
	} else if err != nil {
		return d, err
	}
	var problems []error
	for number, line := range file.Lines() {
		line, _, _ = strings.Cut(line, "#")
		name, value := strings.TrimSpace(line), ""
		if end := strings.IndexAny(name, "=: \t"); end >= 0 {
			name, value = name[:end], strings.Trim(name[end:], "=: \t\"'")
		}
		// Without "=", a line that only starts like a setting may be prose.
		if !strings.Contains(line, "=") && len(strings.Fields(line)) != 2 {
			continue
		}
		if err := d.set(strings.ToLower(name), value); err != nil {
			problems = append(problems, file.Errorf(number, "%s: %w", name, err))
		}
	}
	return d, errors.Join(problems...)
}

func (d *Diagnostics) set(name, value string) (err error) {
	switch name {
	case "m_key":
		d.MKey, err = ParseKey(value)
	case "ca":
		d.CA = value
	case "port":
		port, err := strconv.ParseUint(value, 0, 8)
		if err != nil {
			return errors.New("want a port number")
		}
		d.Port = uint8(port)
	case "timeout":
		milliseconds, err := strconv.ParseUint(value, 0, 31)
		if err != nil {
			return errors.New("want a number of milliseconds")
		}
		d.Timeout = time.Duration(milliseconds) * time.Millisecond
	}
	return err
}
