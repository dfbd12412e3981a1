package demo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"pmdaib/internal/finding"
	"pmdaib/internal/pace"
	"pmdaib/internal/sim"
)

// step is one command of the tour, and the words that lead up to it.
type step struct {
	about   string
	command []string
	// findsFaults says that the command ends with the status of a warning or a critical finding.
	findsFaults bool
}

func (s *stage) tour(ctx context.Context) error {
	fmt.Fprintf(s.out, `Everything here is SIMULATED: no InfiniBand device is opened, and any PCP on this
machine is left alone. The agent is the real one, under a private pmcd at %s.

The fabric has %d nodes and %d cables from QDR to HDR, with three planted troubles:
  a hot link        %s
  a bad cable       %s
  a congested port  %s
`, s.pmcd.Address(), len(s.fabric.Nodes()), len(s.fabric.LinkedPorts())/2,
		describe(s.planted.Hot), describe(s.planted.Bad), describe(s.planted.Congested))

	// The page is the only file that the demo leaves behind. Its name is new, so it overwrites nothing.
	report, err := os.CreateTemp("", "pmdaib-demo-*.html")
	if err != nil {
		return err
	}
	_ = report.Close() // nothing was written
	s.awaitErrors(ctx)
	for _, step := range s.steps(report.Name()) {
		if err := s.show(ctx, step); err != nil {
			return errors.Join(err, os.Remove(report.Name()))
		}
	}
	fmt.Fprintf(s.out, "\nOpen %s in a browser.\n", report.Name())
	if !s.Keep {
		fmt.Fprint(s.out, "\nAll of that was simulated. `pmdaib demo --keep` leaves it running for you to explore.\n")
		return nil
	}
	fmt.Fprintf(s.out, `
The simulation runs until you press Ctrl-C.

  The live page    http://%[5]s/
  For Prometheus   http://%[5]s/metrics

In another terminal, try:

  pminfo -h %[1]s -t infiniband
  pmval -h %[1]s -t 1 infiniband.port.in.bytes
  PCP_RUN_DIR=%[2]s %[3]s query -o groupInfo
  %[3]s discover --ibsim %[4]s
  %[3]s perfquery --ibsim %[4]s -x
`, s.pmcd.Address(), s.pmcd.Path("run"), s.self, s.socket, s.web)
	<-ctx.Done()
	return nil
}

func (s *stage) steps(reportPath string) []step {
	const liveSteps = 4
	samples := strconv.Itoa(max(1, int(s.Duration/time.Second)/liveSteps))
	live := func(args ...string) []string {
		return append([]string{"pmval", "-t", "1", "-s", samples, "-f", "0", "-w", "22"}, args...)
	}
	worst := func(by string) []string { return []string{"pmdaib", "query", "-o", "focusPorts", "-c", by, "-r", "1"} }
	return []step{
		{
			about:   "One line of config, `fabric via DEV:PORT`, has the agent watch every link. Ask it what is wrong.",
			command: []string{"pmdaib", "health"}, findsFaults: true,
		},
		{
			about:   "The figures are all in PCP. With no config, the agent reads a host's own ports.",
			command: []string{"pminfo", "-ft", "infiniband.port.state", "infiniband.port.rate"},
		},
		{about: "PCP turns counters into rates. These are the bytes that this host receives each second.", command: live("infiniband.port.in.bytes")},
		{about: "The hot link is close to its 25 GB a second, which is no fault.", command: live("-i", instance(s.planted.Hot), "infiniband.fabric.port.out.bytes")},
		{about: "The bad cable garbles symbols.", command: live("-i", instance(s.planted.Bad), "infiniband.fabric.port.total.errors.symbol")},
		{about: "The congested port waits for credit to send.", command: live("-i", instance(s.planted.Congested), "infiniband.fabric.port.out.wait")},
		{about: "The agent also ranks the links: by load,", command: worst("utilhigh")},
		{about: "by errors,", command: worst("integrity")},
		{about: "and by congestion.", command: worst("congestion")},
		{about: "It draws the whole fabric on one page.", command: []string{"pmdaib", "report", "-o", reportPath}},
	}
}

// awaitErrors gives the planted errors time to pass their thresholds.
func (s *stage) awaitErrors(ctx context.Context) {
	const patience, tick = 30 * time.Second, 200 * time.Millisecond
	for until := time.Now().Add(patience); time.Now().Before(until) && ctx.Err() == nil; pace.Sleep(ctx, tick) {
		output, _ := s.pmcd.Command(ctx, s.self, "health", "--json").Output() // Its status is the verdict.
		if strings.Contains(string(output), `"`+string(finding.LinkErrors)+`"`) && strings.Contains(string(output), `"`+string(finding.Discards)+`"`) {
			return
		}
	}
}

// show prints a command as it could be typed, and runs it.
func (s *stage) show(ctx context.Context, step step) error {
	typed := strings.Join(step.command, " ")
	fmt.Fprintf(s.out, "\n# %s\n$ %s\n", step.about, typed)
	program := step.command[0]
	if program == "pmdaib" {
		program = s.self
	}
	command := s.pmcd.Command(ctx, program, step.command[1:]...)
	command.Stdout, command.Stderr = s.out, s.out
	// Ctrl-C must reach only the demo, which then stops the command and reports no failure.
	command.SysProcAttr.Setpgid = true
	err := command.Run()
	if exit, ended := errors.AsType[*exec.ExitError](err); ended && step.findsFaults && exit.ExitCode() > 0 && exit.ExitCode() < int(finding.Unknown) {
		return nil
	}
	if err != nil {
		pace.Sleep(ctx, time.Second) // A signal may have caught the command as it started, and have yet to end ctx.
		return fmt.Errorf("%s: %w", typed, err)
	}
	return nil
}

// instance returns the part of a fabric port's name by which PCP finds it.
func instance(p *sim.Port) string { return fmt.Sprintf("%v:%d", p.Node.GUID, p.Number) }

func describe(p *sim.Port) string { return fmt.Sprintf("%s  %v to %v", instance(p), p, p.Peer()) }
