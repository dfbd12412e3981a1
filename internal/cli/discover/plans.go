package discover

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"pmdaib/internal/fabric"
	"pmdaib/internal/fabric/plan"
)

// loadPlans returns the plans, and the topology that has the labels they may use.
func (c *Command) loadPlans() (plans []*plan.Plan, labelled *fabric.Topology, err error) {
	for _, path := range c.PlanPaths {
		loaded, err := plan.Load(path)
		if err != nil {
			return nil, nil, err
		}
		plans = append(plans, loaded)
	}
	if c.LabelsPath != "" {
		labelled, err = fabric.Load(c.LabelsPath)
	}
	return plans, labelled, err
}

// checkPlans prints what could be judged, even if a plan has faults. A gap
// counts as a difference, as it does for --diff, since it may hide one.
func (c *Command) checkPlans(plans []*plan.Plan, topology *fabric.Topology, names fabric.Names) (differs bool, err error) {
	mismatches, faults := plan.Miscabling(plans, nil, topology, names)
	if len(mismatches) == 0 && faults != nil {
		return false, faults // An empty list would say that the cabling is as planned.
	}
	write := writeMismatches
	if c.JSON {
		write = writeMismatchesJSON
	}
	return len(mismatches) > 0 || !topology.Complete(), errors.Join(write(c.Out, mismatches), faults)
}

func writeMismatches(w io.Writer, mismatches []plan.Mismatch) error {
	out := bufio.NewWriter(w)
	for i, m := range mismatches {
		if i > 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintf(out, "%s: %s\n", strings.ReplaceAll(string(m.Kind), "_", " "), m.Text)
		for _, figure := range m.Evidence {
			fmt.Fprintf(out, "  %s\n", figure.Text)
		}
		advice := m.Advice
		if m.Steps != nil {
			advice = strings.Join(m.Steps, "\n       ")
		}
		fmt.Fprintf(out, "  Fix: %s\n", advice)
	}
	return out.Flush()
}

func writeMismatchesJSON(w io.Writer, mismatches []plan.Mismatch) error {
	return json.NewEncoder(w).Encode(map[string][]plan.Mismatch{"mismatches": append([]plan.Mismatch{}, mismatches...)})
}
