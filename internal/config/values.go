package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	maxGroups    = 256
	maxGroupName = 63
)

// A setter stores at least one word in the config, or fails and changes nothing.
type setter func(p *parser, values []string) error

// scalar joins the words of a value in which spaces and case mean nothing.
func scalar(values []string) string {
	return strings.ToLower(strings.Join(values, " "))
}

func setDuration(least, most time.Duration, field func(*Config) *time.Duration) setter {
	return func(p *parser, values []string) error {
		duration, err := ParseDuration(scalar(values))
		if err != nil {
			return fmt.Errorf("%.64q: want a number and a unit, such as 500ms, 10s, 5m, 24h or 7d", scalar(values))
		}
		if duration < least || duration > most {
			return fmt.Errorf("%.64q is out of range: want %v to %dd", scalar(values), least, most/day)
		}
		*field(p.config) = duration
		return nil
	}
}

// ParseDuration takes what [time.ParseDuration] does, and whole days such as 7d.
func ParseDuration(text string) (time.Duration, error) {
	if number, unit, spaced := strings.Cut(text, " "); spaced && strings.IndexAny(unit, "smhd") == 0 {
		text = number + unit
	}
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		days, err := strconv.ParseUint(number, 10, 16)
		return time.Duration(days) * day, err
	}
	return time.ParseDuration(text)
}

func setNumber(least, most int, field func(*Config) *int) setter {
	return func(p *parser, values []string) error {
		number, err := strconv.Atoi(scalar(values))
		if err != nil || number < least || number > most {
			return fmt.Errorf("%.64q: want a number from %d to %d", scalar(values), least, most)
		}
		*field(p.config) = number
		return nil
	}
}

func setSwitch(field func(*Config) *bool) setter {
	return func(p *parser, values []string) error {
		switch scalar(values) {
		case "on", "yes", "true", "1":
			*field(p.config) = true
		case "off", "no", "false", "0":
			*field(p.config) = false
		default:
			return fmt.Errorf("%.64q: want on or off", scalar(values))
		}
		return nil
	}
}

func setDiagnostics(p *parser, values []string) error {
	if slices.Contains([]string{"off", "no", "false", "0"}, scalar(values)) {
		p.config.Diagnostics = 0
		return nil
	}
	return setDuration(100*time.Millisecond, day, func(c *Config) *time.Duration { return &c.Diagnostics })(p, values)
}

func setJobs(p *parser, values []string) error {
	scheduler := scalar(values)
	if scheduler != "off" && scheduler != "slurm" {
		return fmt.Errorf("%.64q: want off or slurm", scheduler)
	}
	p.config.SlurmJobs = scheduler == "slurm"
	return nil
}

func setClear(p *parser, values []string) error {
	policy := slices.Index(clearNames[:], scalar(values))
	if policy < 0 {
		return fmt.Errorf("%.64q: want none, ports, auto or all", scalar(values))
	}
	p.config.Clear = ClearPolicy(policy)
	return nil
}

func setShare(p *parser, values []string) error {
	share, err := parseShare(scalar(values))
	if err == nil {
		p.config.Share = share
	}
	return err
}

// path resolves a file's name from the config's folder, not the agent's.
func (p *parser) path(values []string) (string, error) {
	name := values[0]
	switch {
	case len(values) > 1:
		return "", errors.New("want one file; put a name with spaces in quotes")
	case name == "" || filepath.IsAbs(name):
		return name, nil
	}
	return filepath.Abs(filepath.Join(filepath.Dir(p.file.Name), name))
}

func setPath(field func(*Config) *string) setter {
	return func(p *parser, values []string) error {
		path, err := p.path(values)
		if err == nil {
			*field(p.config) = path
		}
		return err
	}
}

func addFile(field func(*Config) *[]string) func(*parser, []string) error {
	return func(p *parser, values []string) error {
		path, err := p.path(values)
		files := field(p.config)
		switch {
		case err != nil || path == "" || slices.Contains(*files, path):
			return err
		case len(*files) == maxFabrics:
			return fmt.Errorf("too many files: the limit is %d", maxFabrics)
		}
		*files = append(*files, path)
		return nil
	}
}

func setMKeyFile(p *parser, values []string) error {
	if _, err := ParseKey(values[0]); err == nil {
		return errors.New("want the name of a file that holds the key, not the key itself")
	}
	path, err := p.path(values)
	if err != nil || path == "" {
		return err
	}
	key, err := ReadKeyFile(path)
	if err == nil {
		p.config.MKeyFile, p.config.MKey = path, key
	}
	return err
}

func addGlobs(field func(*Config) *[]string) setter {
	return func(p *parser, values []string) error {
		for _, glob := range values {
			if strings.ContainsAny(glob, " \t,") { // No device has such a name.
				return fmt.Errorf("pattern %.64q: %w", glob, errQuotedList)
			}
		}
		globs := field(p.config)
		if err := checkGlobs(values, len(*globs)); err != nil {
			return err
		}
		*globs = append(*globs, values...)
		return nil
	}
}

func addToGroup(p *parser, values []string) error {
	name, terms := values[0], values[1:]
	if !isPlainName(name, maxGroupName) {
		return fmt.Errorf("name %.64q: want 1 to %d bytes of printable text", name, maxGroupName)
	}
	if slices.Contains([]string{"all", "hfis", "sws"}, strings.ToLower(name)) {
		return fmt.Errorf("%s is the name of a built-in group", name)
	}
	groups := p.config.Groups
	if i := slices.IndexFunc(groups, func(g Group) bool { return strings.EqualFold(g.Name, name) }); i >= 0 {
		return groups[i].Selector.Add(terms...)
	}
	if len(groups) == maxGroups {
		return fmt.Errorf("too many groups: the limit is %d", maxGroups)
	}
	group := Group{Name: name}
	if err := group.Selector.Add(terms...); err != nil {
		return err
	}
	p.config.Groups = append(p.config.Groups, group)
	return nil
}

func setAddress(usualPort int, field func(*Config) *string) setter {
	return func(p *parser, values []string) error {
		address := strings.Join(values, " ")
		_, port, splitErr := net.SplitHostPort(address)
		number, portErr := strconv.ParseUint(port, 10, 16)
		if len(values) > 1 || splitErr != nil || portErr != nil || number == 0 {
			return fmt.Errorf("%.64q: want ADDRESS:PORT, such as 127.0.0.1:%d or [::1]:%[2]d", address, usualPort)
		}
		*field(p.config) = address
		return nil
	}
}

// checkListener turns TCP off unless it is as private as the config asks.
func (p *parser) checkListener() {
	c := p.config
	files := []string{c.TLSCert, c.TLSKey, c.TLSClientCA}
	if !slices.Contains(files, "") {
		return
	}
	const all = "tls_cert, tls_key and tls_client_ca"
	switch {
	case strings.Join(files, "") != "":
		line := max(p.assigned["tls_cert"].line, p.assigned["tls_key"].line, p.assigned["tls_client_ca"].line)
		p.report(line, errors.New("TLS needs all of "+all+" (TCP is off until this is fixed)"))
	case c.Listen != "" && !isLoopback(c.Listen):
		p.report(p.assigned["listen"].line, errors.New("listen: an address other than loopback needs "+all+" (TCP is off until this is fixed)"))
	default:
		return
	}
	c.Listen, c.TLSCert, c.TLSKey, c.TLSClientCA = "", "", "", ""
}

func isLoopback(address string) bool {
	if parsed, err := netip.ParseAddrPort(address); err == nil {
		return parsed.Addr().IsLoopback()
	}
	return strings.HasPrefix(strings.ToLower(address), "localhost:")
}
