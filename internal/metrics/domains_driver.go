package metrics

import (
	"cmp"
	"slices"
	"strings"

	"pmdaib/internal/device/host"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/store"
	"pmdaib/internal/text/safetext"
	"pmdaib/pmda"
)

func driverDomains() []instanceDomain {
	domain := func(serial inDomSerial, help string) instanceDomain {
		return instanceDomain{
			serial: serial, help: help,
			list: func(v *View, list *pmda.InstanceList) {
				for _, file := range v.driverFiles(serial) {
					list.Add(file.instance, file.instanceName)
				}
			},
			labels: func(v *View, labels *pmda.Labels) {
				for _, file := range v.driverFiles(serial) {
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
	port     *snapshot.HostPort // nil for a device
	counters *host.HWCounters
	length   int
}

// driverFile is one instance of a driver domain.
type driverFile struct {
	host.HWCounter
	instance     int32
	instanceName string
	folder       *driverFolder
}

// driverIndex numbers the files of some folders, and does so again only when those change.
type driverIndex struct {
	numbers       *store.Numbers
	appendFolders func([]driverFolder, *snapshot.Host) []driverFolder

	current, indexed []driverFolder
	index            []driverFile
}

func appendAdapterFolders(folders []driverFolder, h *snapshot.Host) []driverFolder {
	for _, d := range h.Adapters {
		folders = append(folders, driverFolder{d.Name, nil, &d.HW, len(d.HW.All)})
	}
	return folders
}

func appendPortFolders(folders []driverFolder, h *snapshot.Host) []driverFolder {
	for _, p := range h.Ports {
		if p.Local != nil {
			folders = append(folders, driverFolder{p.Name, p, &p.Local.HW, len(p.Local.HW.All)})
		}
	}
	return folders
}

// driverFiles returns the instances of a driver domain, in order.
func (v *View) driverFiles(serial inDomSerial) []driverFile {
	x := v.driverIndexes[serial]
	x.current = x.appendFolders(x.current[:0], v.source.Host())
	if slices.Equal(x.current, x.indexed) {
		return x.index
	}
	x.indexed, x.index = slices.Clone(x.current), nil
	for i := range x.indexed {
		folder := &x.indexed[i]
		for _, counter := range folder.counters.All {
			// PCP tells instances apart by their first word.
			name := strings.ReplaceAll(safetext.Label(folder.owner+"/"+counter.Name), " ", "_")
			if instance, ok := x.numbers.Number(name); ok {
				x.index = append(x.index, driverFile{counter, instance, name, folder})
			}
		}
	}
	x.numbers.Save()
	slices.SortFunc(x.index, func(a, b driverFile) int { return cmp.Compare(a.instance, b.instance) })
	return x.index
}
