package agent

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"

	"pmdaib/internal/device/host"
	"pmdaib/internal/monitor"
	"pmdaib/internal/text/safetext"
	"pmdaib/pmda"
)

func driverDomains() []instanceDomain {
	domain := func(serial inDomSerial, help string) instanceDomain {
		return instanceDomain{
			serial: serial, help: help,
			list: func(_ context.Context, a *Agent, list *pmda.InstanceList) {
				for _, file := range a.driverIndexes[serial].files() {
					list.Add(file.instance, file.instanceName)
				}
			},
			labels: func(_ context.Context, a *Agent, labels *pmda.Labels) {
				for _, file := range a.driverIndexes[serial].files() {
					labels.Begin(file.instance)
					if file.folder.port != nil {
						addPortLabels(labels, file.folder.port)
					} else {
						labels.Add("device", file.folder.owner)
					}
					labels.Add("counter", safetext.Label(file.Name))
				}
			},
		}
	}
	return []instanceDomain{
		domain(adapterDriverInDom, "Files of the devices' hw_counters\nEach is named DEVICE/FILE."),
		domain(portDriverInDom, "Files of the local ports' hw_counters\nEach is named PORT/FILE."),
	}
}

// driverFolder is the hw_counters of a device or a port, at one length.
type driverFolder struct {
	owner    string
	port     *monitor.Port // nil for a device
	counters *host.HWCounters
	length   int
}

// driverFile is one instance of a driver domain.
type driverFile struct {
	host.HWCounter
	instance     int32
	instanceName string
	level        bool
	folder       *driverFolder
}

// driverIndex numbers the files of some folders, and does so again only when
// those change. It belongs to the holder of the monitor's lock.
type driverIndex struct {
	numbers *numbers
	folders iter.Seq[driverFolder]

	current, indexed []driverFolder
	index            []driverFile
}

func (a *Agent) newDriverIndexes() map[inDomSerial]*driverIndex {
	adapters := func(yield func(driverFolder) bool) {
		for _, d := range a.monitor.Adapters() {
			if !yield(driverFolder{d.Name, nil, &d.HW, len(d.HW.All)}) {
				return
			}
		}
	}
	ports := func(yield func(driverFolder) bool) {
		for _, p := range a.monitor.Ports() {
			if p.Local != nil && !yield(driverFolder{p.Name, p, &p.Local.HW, len(p.Local.HW.All)}) {
				return
			}
		}
	}
	return map[inDomSerial]*driverIndex{
		adapterDriverInDom: {numbers: a.numbers(adapterDriverInDom), folders: adapters},
		portDriverInDom:    {numbers: a.numbers(portDriverInDom), folders: ports},
	}
}

// files returns the instances in order.
func (x *driverIndex) files() []driverFile {
	if x.current = slices.AppendSeq(x.current[:0], x.folders); slices.Equal(x.current, x.indexed) {
		return x.index
	}
	x.indexed, x.index = slices.Clone(x.current), nil
	for i := range x.indexed {
		folder := &x.indexed[i]
		for _, counter := range folder.counters.All {
			// PCP tells instances apart by their first word.
			name := strings.ReplaceAll(safetext.Label(folder.owner+"/"+counter.Name), " ", "_")
			if instance, ok := x.numbers.Number(name); ok {
				x.index = append(x.index, driverFile{counter, instance, name, isLevel(counter.Name), folder})
			}
		}
	}
	x.numbers.Save()
	slices.SortFunc(x.index, func(a, b driverFile) int { return cmp.Compare(a.instance, b.instance) })
	return x.index
}
