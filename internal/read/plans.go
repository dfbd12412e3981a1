package read

import (
	"errors"
	"slices"

	"go.uber.org/zap"

	"pmdaib/internal/config"
	"pmdaib/internal/fabric"
	"pmdaib/internal/fabric/plan"
)

// cabling is the plans that the config names, and how the fabric last compared with them.
type cabling struct {
	plans      []*plan.Plan
	mismatches []plan.Mismatch
	spares     map[fabric.Place]bool
}

// loadPlans leaves a plan in force if its file has since been damaged.
func (c *Collector) loadPlans(cfg *config.Config) {
	var (
		plans    []*plan.Plan
		problems []string
		former   = c.cabling.plans
	)
	c.unlocked(func() {
		for _, path := range cfg.Plans {
			loaded, err := plan.Load(path)
			if err == nil {
				plans = append(plans, loaded)
				continue
			}
			c.log.Error("plan not used", zap.Error(err))
			problems = append(problems, err.Error())
			if i := slices.IndexFunc(former, func(p *plan.Plan) bool { return p.Path == path }); i >= 0 {
				plans = append(plans, former[i])
			}
		}
	})
	c.cabling.plans, c.problems[planFileProblems] = plans, problems
}

// checkCabling sets a topology against the plans and the baseline, whose turn the caller has.
func (c *Collector) checkCabling(baseline, current *fabric.Topology) {
	var (
		plans, names = c.cabling.plans, c.names
		mismatches   []plan.Mismatch
		spares       map[fabric.Place]bool
		err          error
		problems     []string
	)
	c.unlocked(func() {
		mismatches, err = plan.Miscabling(plans, baseline, current, names)
		spares = plan.Spares(plans, current, names)
	})
	for _, fault := range plan.Faults(err) {
		if errors.Is(fault, plan.ErrElsewhere) && len(c.config.Fabrics) > 1 {
			continue
		}
		problems = append(problems, fault.Error())
		if !slices.Contains(c.problems[planMatchProblems], fault.Error()) {
			c.log.Error("plan not fully checked", zap.Error(fault))
		}
	}
	c.cabling.mismatches, c.cabling.spares, c.problems[planMatchProblems] = mismatches, spares, problems
}
