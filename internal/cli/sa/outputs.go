package sa

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"pmdaib/mad"
)

// output is one choice of `-o`.
type output struct {
	name   string
	record record
	// derive builds the records where the SA has none of its own.
	derive     func(*session, context.Context) ([][]byte, error)
	style      style
	distinctBy mad.Field
}

// style is how WriteText lays records out.
type style uint8

const (
	blocks style = iota // a line for each field
	list                // a line for each record, whose one field needs no name
	csv
)

var omniPathOnly = []string{
	"scsc", "slsc", "scsl", "scvlt", "scvlnt", "quarantine", "conginfo", "swcongset",
	"hficongset", "hficongcon", "bfrctrl", "cableinfo", "portgroup", "portgroupfdb",
}

func outputs() []output {
	nodeColumn := func(name string, column field, distinctBy mad.Field) output {
		nodes := nodeRecord()
		nodes.fields = []field{column}
		return output{name: name, record: nodes, style: list, distinctBy: distinctBy}
	}
	systemGUID, nodeGUID := mad.InRecord(mad.NodeSystemGUID), mad.InRecord(mad.NodeGUID)
	return []output{
		{name: "saclassPortInfo", record: classPortInfo()},
		nodeColumn("systemguid", hex("SystemGUID", systemGUID), systemGUID),
		nodeColumn("nodeguid", hex("NodeGUID", nodeGUID), nodeGUID),
		nodeColumn("portguid", hex("PortGUID", mad.InRecord(mad.NodePortGUID)), mad.Field{}),
		nodeColumn("lid", decimal("LID", mad.RecordLID), mad.Field{}),
		nodeColumn("desc", nodeDescription(), nodeGUID),
		{name: "node", record: nodeRecord()},
		{name: "portinfo", record: portInfoRecord()},
		{name: "sminfo", record: smInfoRecord()},
		{name: "swinfo", record: switchInfoRecord()},
		{name: "link", record: linkRecord()},
		{name: "path", record: pathRecord()},
		{name: "pkey", record: pkeyTableRecord()},
		{name: "vlarb", record: vlArbitrationRecord()},
		{name: "service", record: serviceRecord()},
		{name: "mcmember", record: memberRecord()},
		{name: "inform", record: informRecord()},
		{name: "linfdb", record: linearForwardingRecord()},
		{name: "mcfdb", record: multicastForwardingRecord()},
		{name: "trace", record: traceRecord()},
		{name: "fabricinfo", record: summaryRecord(), derive: (*session).summary},
		{name: "vfinfo", record: partitionRecord(inUnits), derive: (*session).partitions},
		{name: "vfinfocsv", record: partitionRecord(inUnits), derive: (*session).partitions, style: csv},
		{name: "vfinfocsv2", record: partitionRecord(asCodes), derive: (*session).partitions, style: csv},
	}
}

func findOutput(name string) (output, error) {
	for _, output := range outputs() {
		if strings.EqualFold(output.name, name) {
			return output, nil
		}
	}
	if slices.Contains(omniPathOnly, strings.ToLower(name)) {
		return output{}, fmt.Errorf("%s records exist only on Omni-Path; InfiniBand's subnet administrator has none", name)
	}
	return output{}, fmt.Errorf("%q is not an SA output type; choose from %s", name, strings.Join(Types(), ", "))
}
