package pmda_test

import (
	"log"
	"os"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/pmda"
)

// fetchesID is the one metric, which the agent's pmns file names as 251:0:0.
var fetchesID = pmda.NewPMID(251, 0, 0)

// fetchCounter is an agent that counts how often it has been asked.
type fetchCounter struct{ fetches uint64 }

func (*fetchCounter) Desc(id pmda.PMID) (pmda.Desc, error) {
	if id != fetchesID {
		return pmda.Desc{}, pmda.ErrPMID
	}
	return pmda.Desc{Type: speed.Uint64Type, InDom: pmda.NoInDom, Semantics: speed.CounterSemantics, Units: speed.OneUnit}, nil
}

func (c *fetchCounter) Fetch(request *pmda.FetchRequest, result *pmda.Result) error {
	c.fetches++
	for _, id := range request.PMIDs {
		result.Begin(id) // A metric that Desc does not know fails by itself.
		result.Uint64(pmda.NoInstance, c.fetches)
	}
	return nil
}

func (c *fetchCounter) MetricHelp(id pmda.PMID) (pmda.Help, error) {
	_, err := c.Desc(id)
	return pmda.Help{OneLine: "Fetches since the agent started"}, err
}

func (*fetchCounter) Store(*pmda.StoreRequest) error                 { return pmda.ErrPermission }
func (*fetchCounter) Instances(pmda.InDom, *pmda.InstanceList) error { return pmda.ErrInDom }
func (*fetchCounter) InDomHelp(pmda.InDom) (pmda.Help, error)        { return pmda.Help{}, pmda.ErrInDom }
func (*fetchCounter) Labels(pmda.LabelRequest, *pmda.Labels) error   { return nil }
func (*fetchCounter) Departed(int32)                                 {}

// This is a whole agent. pmcd starts it from a line in pmcd.conf such as
//
//	example 251 pipe binary /var/lib/pcp/pmdas/example/pmdaexample
func Example() {
	if err := pmda.Serve(os.Stdin, os.Stdout, &fetchCounter{}); err != nil {
		log.Fatal(err)
	}
}
