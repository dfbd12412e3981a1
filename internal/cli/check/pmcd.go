package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"pmdaib/internal/text/textfile"
	"pmdaib/pmda"
)

const (
	maxPMCDConfSize = 1 << 20
	pmcdTimeout     = 20 * time.Second
)

// registration is what pmcd.conf says of the agent.
type registration struct {
	path       string // of pmcd.conf
	err        error
	found      bool
	configPath string // the agent's -c
	ibsim      string // the agent's --ibsim
	install    string // the script that registers it
	logPath    string
}

// RegisteredConfig returns the config that pmcd.conf gives the agent, or "" if it names none.
func RegisteredConfig(pcp pmda.Config) string { return findRegistration(pcp).configPath }

func findRegistration(pcp pmda.Config) registration {
	logDir := filepath.Join(pcp.Get("PCP_LOG_DIR"), "pmcd")
	r := registration{
		path:    pcp.Get("PCP_PMCDCONF_PATH"),
		install: filepath.Join(pcp.Get("PCP_PMDAS_DIR"), "infiniband", "Install"),
	}
	file, err := textfile.ReadFile(r.path, maxPMCDConfSize)
	if err != nil {
		r.err = err
		return r
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.StringVarP(&r.configPath, "config", "c", "", "")
	flags.StringVarP(&r.logPath, "log", "l", "", "")
	flags.StringVar(&r.ibsim, "ibsim", "", "")
	for _, line := range file.Lines() {
		line, _, _ = strings.Cut(line, "#")
		if words := strings.Fields(strings.ReplaceAll(line, `"`, "")); len(words) > 0 && words[0] == "infiniband" {
			r.found = true
			_ = flags.Parse(words) // with bad flags the agent is not running, which pmcd then says
		}
	}
	// An agent starts in pmcd's log folder.
	inLogDir := func(path string) string {
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(logDir, path)
	}
	if r.logPath == "-" {
		r.logPath = "pmcd.log"
	}
	r.configPath, r.logPath = inLogDir(r.configPath), inLogDir(cmp.Or(r.logPath, "infiniband.log"))
	return r
}

func (c *checker) checkPMCD(ctx context.Context, agent registration, pcpErr error) {
	c.heading("pmcd")
	// A trial on a simulated or captured host needs no installed agent.
	live := !c.isTrial()
	register := fmt.Sprintf("run `sudo %s`", agent.install)
	switch {
	case pcpErr != nil:
		c.problemIf(live, pcpErr.Error(), "install the package pcp, and then the agent")
	case agent.err != nil:
		c.problemIf(live, agent.err.Error(), "install the package pcp, which brings pmcd, and "+register)
	case !agent.found:
		c.problemIf(live, "the agent is not registered in "+agent.path, "start pmcd with `systemctl enable --now pmcd`, and "+register)
	default:
		c.ok("the agent is registered in %s", agent.path)
		c.checkRunning(ctx, agent, live, register)
	}
}

func (c *checker) checkRunning(ctx context.Context, agent registration, live bool, register string) {
	ctx, cancel := context.WithTimeout(ctx, pmcdTimeout)
	defer cancel()
	status, err := pminfo(ctx, "pmcd.agent.status")
	if err != nil {
		c.problemIf(live, "pmcd does not answer: "+err.Error(), "start it with `systemctl enable --now pmcd`")
		return
	}
	if !strings.Contains(status, `"infiniband"] value 0`+"\n") {
		c.problemIf(live, "pmcd runs, but the agent does not", fmt.Sprintf("see %s for the cause, then %s", agent.logPath, register))
		return
	}
	// Only pmdaib has this metric.
	health, _ := pminfo(ctx, "infiniband.agent.config_problems")
	switch match := regexp.MustCompile(`value (\d+)`).FindStringSubmatch(health); {
	case match == nil:
		c.problemIf(live, "the agent that runs is not pmdaib, or pmcd has the metric names of another", "install pmdaib, and "+register)
	case match[1] != "0":
		c.problemIf(live, "the agent runs, but found problems when it last read its config; see "+agent.logPath,
			"once the config is right, send the agent SIGHUP")
	default:
		c.ok("the agent runs, and logs to %s", agent.logPath)
	}
	c.checkFailedLinks(ctx, live)
}

// checkFailedLinks asks the agent, since only its memory tells a dead link from a spare port, or misses an adapter.
func (c *checker) checkFailedLinks(ctx context.Context, live bool) {
	if len(c.config.Ports) > 0 {
		return // It then watches only the ports that the config names, and none of those is taken for spare.
	}
	values, _ := pminfo(ctx, "infiniband.port.failed") // An agent that does not answer has been reported.
	for _, match := range regexp.MustCompile(`(?m)"(\S+)"\] value 1$`).FindAllStringSubmatch(values, -1) {
		name := match[1]
		giveUp := fmt.Sprintf("; if it is not to come back, run `sudo pmstore -i %s infiniband.port.failed 0`", name)
		switch spare, present := c.seemsSpare[name]; {
		case spare:
			c.problem("the link of "+name+" has been up, and has failed", "check the cable and the switch"+giveUp)
		case !present:
			c.problemIf(live, "the link of "+name+" has been up, and its adapter has gone", "see dmesg and lspci"+giveUp)
		}
	}
}

// pminfo fetches a metric from this machine's pmcd.
func pminfo(ctx context.Context, metric string) (string, error) {
	output, err := exec.CommandContext(ctx, "pminfo", "-f", metric).CombinedOutput()
	if text := strings.TrimSpace(string(output)); err != nil && text != "" {
		err = errors.New(text)
	}
	return string(output), err
}
