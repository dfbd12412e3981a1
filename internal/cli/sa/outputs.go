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
	derive func(*session, context.Context) ([][]byte, error)
	// answer takes the place of records altogether.
	answer     func(*session, context.Context) (*Result, error)
	style      style
	distinctBy mad.Field
	// fromNodes outputs ask the nodes themselves, which takes a local port.
	fromNodes bool
}

// style is how WriteText lays records out.
type style uint8

const (
	blocks style = iota // a line for each field
	list                // a line for each record, whose one field needs no name
	csv
)

// dialect is whose subnet administrator is asked, and in which format.
type dialect uint8

const (
	infiniBand dialect = iota
	omniPath
	// omniPathAsInfiniBand is Omni-Path's, for the few records that it also has in InfiniBand's format.
	omniPathAsInfiniBand
)

func (d dialect) outputs() []output {
	switch d {
	case omniPath:
		return omniPathOutputs()
	case omniPathAsInfiniBand:
		return compatibleOutputs()
	}
	return infiniBandOutputs()
}

// nodeOutputs returns node, and the types that show one of its fields.
func nodeOutputs(nodes record, nodeGUID, systemGUID mad.Field) []output {
	column := func(name, fieldName string, distinctBy mad.Field) output {
		narrow := nodes
		narrow.fields = []field{nodes.fields[nodes.indexOf(fieldName)]}
		return output{name: name, record: narrow, style: list, distinctBy: distinctBy}
	}
	return []output{
		column("systemguid", "SystemGUID", systemGUID), column("nodeguid", "NodeGUID", nodeGUID),
		column("portguid", "PortGUID", mad.Field{}), column("lid", "LID", mad.Field{}),
		column("desc", "Description", nodeGUID), {name: "node", record: nodes},
	}
}

func (r record) indexOf(fieldName string) int {
	return slices.IndexFunc(r.fields, func(f field) bool { return f.name == fieldName })
}

// basicOutputs returns the types that every subnet administrator has in InfiniBand's format.
func basicOutputs(d dialect) []output {
	return append(nodeOutputs(nodeRecord(), mad.InRecord(mad.NodeGUID), mad.InRecord(mad.NodeSystemGUID)),
		output{name: "saclassPortInfo", record: classPortInfo()},
		output{name: "portinfo", record: portInfoRecord(d)},
		output{name: "service", record: serviceRecord()},
	)
}

func infiniBandOutputs() []output {
	return append(basicOutputs(infiniBand), []output{
		{name: "sminfo", record: smInfoRecord()},
		{name: "swinfo", record: switchInfoRecord()},
		{name: "link", record: linkRecord()},
		{name: "path", record: pathRecord(infiniBand)},
		{name: "pkey", record: pkeyTableRecord()},
		{name: "vlarb", record: vlArbitrationRecord()},
		{name: "mcmember", record: memberRecord(infiniBand)},
		{name: "inform", record: informRecord()},
		{name: "linfdb", record: linearForwardingRecord()},
		{name: "mcfdb", record: multicastForwardingRecord()},
		{name: "trace", record: traceRecord()},
		{name: "fabricinfo", record: summaryRecord(), derive: (*session).summary},
		{name: "vfinfo", record: partitionRecord(inUnits), derive: (*session).partitions},
		{name: "vfinfocsv", record: partitionRecord(inUnits), derive: (*session).partitions, style: csv},
		{name: "vfinfocsv2", record: partitionRecord(asCodes), derive: (*session).partitions, style: csv},
		{name: "cableinfo", record: record{matches: byLID()}, answer: (*session).cableEnds},
		fromNodes("conginfo", mad.AttrCongestionInfo, congestionInfoFields(), mad.NodeCA, mad.NodeSwitch),
		fromNodes("swcongset", mad.AttrSwitchCongestionSetting, switchCongestionFields(), mad.NodeSwitch),
		fromNodes("hficongset", mad.AttrCACongestionSetting, adapterCongestionFields(), mad.NodeCA),
		fromNodes("hficongcon", mad.AttrCongestionControlTable, controlTableFields(infiniBand), mad.NodeCA),
	}...)
}

func (d dialect) findOutput(name string) (output, error) {
	for _, output := range d.outputs() {
		if strings.EqualFold(output.name, name) {
			return output, nil
		}
	}
	switch {
	case !IsType(name):
		return output{}, fmt.Errorf("%q is not an SA output type; choose from %s", name, strings.Join(Types(), ", "))
	case d == infiniBand:
		return output{}, fmt.Errorf("%s records exist only on Omni-Path; InfiniBand has nothing like them", name)
	}
	return output{}, fmt.Errorf("a Fabric Executive has %s records only in Omni-Path's format; leave out -I", name)
}
