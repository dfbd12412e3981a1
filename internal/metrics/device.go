package metrics

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/performancecopilot/speed/v4"

	"pmdaib/internal/snapshot"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
	"pmdaib/pmda"
)

// partBits numbers a sensor or a fan from its device, so that it needs no cache of its own.
const partBits = 6

// fabricDevice is one instance of the domain of devices.
type fabricDevice struct {
	*snapshot.Device
	node     *snapshot.Node
	instance int32
}

// devices returns those that a collector has tried to read, in order of instance.
func (v *View) devices() []fabricDevice {
	if v.diagnosed != nil {
		return v.diagnosed
	}
	devices, seen := []fabricDevice{}, map[mad.GUID]bool{}
	for _, swept := range v.fabrics() {
		if len(swept.Diagnostics) == 0 || !swept.Reachable {
			continue
		}
		for _, slot := range v.listed(swept) {
			node := swept.Ports.At(slot).Node
			if device := swept.Diagnostics[node.GUID]; device != nil && !seen[node.GUID] {
				seen[node.GUID] = true
				if instance, ok := v.deviceNumbers.Number(node.GUID.String()); ok {
					devices = append(devices, fabricDevice{device, node, instance})
				}
			}
		}
	}
	if len(devices) > 0 {
		v.deviceNumbers.Save()
	}
	slices.SortFunc(devices, func(a, b fabricDevice) int { return cmp.Compare(a.instance, b.instance) })
	v.diagnosed = devices
	return devices
}

// deviceParts is the devices themselves, their sensors or their fans.
type deviceParts struct {
	serial inDomSerial
	// label is "" for the devices themselves, each of which is its own one part.
	label  string
	count  func(*snapshot.Device) int
	number func(*snapshot.Device, int) uint8
}

var (
	wholeDevices = deviceParts{deviceInDom, "", func(*snapshot.Device) int { return 1 }, func(*snapshot.Device, int) uint8 { return 0 }}
	sensors      = deviceParts{
		sensorInDom, "sensor", func(d *snapshot.Device) int { return len(d.Sensors) }, func(d *snapshot.Device, i int) uint8 { return d.Sensors[i].Number },
	}
	fans = deviceParts{fanInDom, "fan", func(d *snapshot.Device) int { return len(d.Fans) }, func(d *snapshot.Device, i int) uint8 { return d.Fans[i].Number }}
)

func (p *deviceParts) each(v *View, visit func(instance int32, d fabricDevice, index int)) {
	for _, d := range v.devices() {
		for i := range p.count(d.Device) {
			if p.label == "" {
				visit(d.instance, d, i)
			} else {
				visit(d.instance<<partBits|int32(p.number(d.Device, i)), d, i)
			}
		}
	}
}

func (p *deviceParts) domain(help string) instanceDomain {
	return instanceDomain{
		serial: p.serial, help: help,
		list: func(v *View, list *pmda.InstanceList) {
			p.each(v, func(instance int32, d fabricDevice, i int) {
				key := d.node.GUID.String()
				if p.label != "" {
					key += fmt.Sprint("/", p.label, p.number(d.Device, i))
				}
				list.Add(instance, strings.TrimSpace(key+" "+safetext.Label(d.node.Name)))
			})
		},
		labels: func(v *View, labels *pmda.Labels) {
			p.each(v, func(instance int32, d fabricDevice, i int) {
				labels.Begin(instance)
				labels.Add("guid", d.node.GUID.String())
				labels.Add("node_type", string(d.node.Role))
				labels.AddOptional("node_name", safetext.Label(d.node.Name))
				if p.label != "" {
					labels.AddInt(p.label, int64(p.number(d.Device, i)))
				}
			})
		},
	}
}

func deviceDomains() []instanceDomain {
	return []instanceDomain{
		wholeDevices.domain("Switches and adapters of the fabric\nEach is named 0xNODEGUID, followed by the node's name. There are none without the diagnostics setting."),
		sensors.domain("Thermometers of the fabric's devices\nEach is named 0xNODEGUID/sensorN, followed by the node's name. Sensor 0 is in the chip."),
		fans.domain("Fans of the fabric's switches\nEach is named 0xNODEGUID/fanN, followed by the node's name."),
	}
}

func (p *deviceParts) metric(leaf string, item uint32, k kind, help string, get func(d *snapshot.Device, index int) value) metric {
	return metric{
		name: "fabric.device." + leaf, id: metricID{fabricDeviceCluster, item}, kind: k, inDom: p.serial, help: help,
		emit: func(f *fetch) {
			selection := f.selection(p.serial)
			p.each(f.View, func(instance int32, d fabricDevice, i int) {
				f.add(instance, get(d.Device, i).when(selection.Has(instance)))
			})
		},
	}
}

// ofAdapter returns the row for a local adapter, which is read through any of its ports.
func ofAdapter(leaf string, item uint32, k kind, help string, get func(d *snapshot.Device, index int) value) metric {
	return metric{
		name: "device." + leaf, id: metricID{deviceCluster, item}, kind: k, inDom: adapterInDom, help: help,
		arm: func(f *fetch) { f.adapterRequest().Health = true },
		emit: func(f *fetch) {
			for _, adapter := range f.source.Host().Adapters {
				for _, p := range f.source.Host().Ports {
					if d := f.reading.Adapters.Readings[p.Instance]; d != nil && p.Local.Device == adapter.Device {
						f.add(adapter.Instance, get(d, 0).when(f.selection(adapterInDom).Has(adapter.Instance)))
						break
					}
				}
			}
		},
	}
}

func ageOf(at time.Time) value { return fraction(time.Since(at).Seconds()) }

func deviceMetrics() (metrics []metric) {
	type device = snapshot.Device
	whole := func(leaf string, item uint32, k kind, help string, get func(*device) value) {
		indexed := func(d *device, _ int) value { return get(d) }
		metrics = append(metrics, ofAdapter(leaf, item, k, help, indexed), wholeDevices.metric(leaf, item, k, help, indexed))
	}
	whole("access", 0, textKind, "Whether the device's registers can be read: readable, or else why not", func(d *device) value { return text(d.Access.String()) })
	whole("firmware", 1, textKind, "Version of the firmware that the device runs", func(d *device) value { return textIfAny(d.Firmware.String()) })
	whole("psid", 2, textKind, "Maker's identifier of the board, which picks its firmware image", func(d *device) value { return textIfAny(d.PSID) })
	whole("serial", 3, textKind, "Serial number of the device", func(d *device) value { return textIfAny(d.Serial) })
	whole("part", 4, textKind, "Part number of the device", func(d *device) value { return textIfAny(d.Part) })
	whole("product", 5, textKind, "Name of the product", func(d *device) value { return textIfAny(d.Product) })
	whole("uptime", 6, instant(speed.Uint32Type, speed.SecondUnit), "Time for which the firmware had run when it was read",
		func(d *device) value { return number(d.Uptime.Value / time.Second).when(d.Uptime.Known) })

	sensor := func(leaf string, item uint32, help string, get func(*snapshot.Sensor) value) {
		indexed := func(d *device, i int) value {
			if i >= len(d.Sensors) {
				return noValue
			}
			return get(&d.Sensors[i])
		}
		metrics = append(metrics, ofAdapter(leaf, item, measureKind, help, indexed), sensors.metric(leaf, item, measureKind, help, indexed))
	}
	sensor("temperature", 10, "Temperature, in degrees Celsius", func(s *snapshot.Sensor) value { return fraction(s.Temperature) })
	sensor("temperature_peak", 11, "Highest temperature that the device recalls, in degrees Celsius", func(s *snapshot.Sensor) value { return measured(s.Peak) })
	sensor("temperature_limit", 12, "Temperature at which the firmware warns, in degrees Celsius", func(s *snapshot.Sensor) value { return measured(s.Limit) })

	return append(metrics,
		fans.metric("fan.rpm", 20, instant(speed.Uint32Type, nil), "Speed of a fan, in turns a minute", func(d *device, i int) value { return number(d.Fans[i].RPM) }),
		fans.metric("fan.too_slow", 21, flagKind, "1 if the firmware finds a fan too slow",
			func(d *device, i int) value { return flag(d.Fans[i].TooSlow.Value).when(d.Fans[i].TooSlow.Known) }),
	)
}
