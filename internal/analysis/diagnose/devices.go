package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"pmdaib/internal/fabric"
	"pmdaib/internal/finding"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

const (
	// A chip is hot within chipHeadroom °C of its firmware's limit, and stays so until it has cooled by cooled.
	chipHeadroom, cooled = 10, 3
	// mostOutdated bounds the ends of a finding about firmware.
	mostOutdated = 100
)

func deviceID(guid mad.GUID) string {
	return finding.IDOf(finding.SwitchHealth, fabric.Place{Node: guid})
}

func firmwareID(psid string) string {
	word := strings.Map(func(r rune) rune {
		if r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return '_' // The text is the device's, and an ID must be safe anywhere.
		}
		return r
	}, psid)
	return fmt.Sprintf("%s/firmware/%s", finding.SwitchHealth, word)
}

func sightDeviceHealth(l *look) {
	models := map[string]map[snapshot.Firmware]int{} // by PSID
	for guid, device := range l.Diagnostics {
		node := l.topology.Node(guid)
		if node == nil {
			continue
		}
		switch hot := l.overheats(guid, device); {
		case !l.Config.Share.Owns(guid):
			l.tracker.cables.hotElsewhere[guid] = hot
		case hot || len(failedFans(device)) > 0:
			l.sight(finding.SwitchHealth, deviceID(guid), 0, func() finding.Finding { return l.describeCooling(node, device) })
		}
		if !hasVersion(device) || !l.ComparesFirmware() {
			continue
		}
		if models[device.PSID] == nil {
			models[device.PSID] = map[snapshot.Firmware]int{}
		}
		models[device.PSID][device.Firmware]++
	}
	for psid, versions := range models {
		if len(versions) > 1 {
			l.sight(finding.SwitchHealth, firmwareID(psid), 0, func() finding.Finding { return l.describeFirmware(psid, versions) })
		}
	}
}

func hasVersion(device *snapshot.Device) bool {
	return device != nil && device.PSID != "" && device.Firmware != snapshot.Firmware{}
}

// deviceMayBeUnwell holds while a device that the finding names has yet to be read, or leaves something unanswered.
func deviceMayBeUnwell(l *look, f *finding.Finding) bool {
	return l.Config.Diagnostics > 0 && slices.ContainsFunc(f.Ends, func(end finding.End) bool {
		present, device := l.topology.Node(end.GUID) != nil, l.Diagnostics[end.GUID]
		if f.ID != deviceID(end.GUID) { // The versions can be compared only once the others have been read too.
			return present && l.ComparesFirmware() && (!hasVersion(device) || l.lacksReadings())
		}
		return present && l.Config.Share.Owns(end.GUID) && (device == nil || device.Partial || len(device.Sensors)+len(device.Fans) == 0)
	})
}

// isToBeRead leaves out a switch's aggregation node, which has no cable and no hardware of its own.
func isToBeRead(p *snapshot.Port) bool {
	return isActive(p) && p.Present && p.Node.Role != fabric.Aggregation
}

// lacksReadings reports whether some device is still waiting for its first turn.
func (l *look) lacksReadings() bool {
	for _, p := range l.ports() {
		if isToBeRead(p) && l.Diagnostics[p.Node.GUID] == nil {
			return true
		}
	}
	for p := range l.OthersDevices() {
		if l.Diagnostics[p.Node.GUID] == nil {
			return true
		}
	}
	return false
}

func (l *look) hotSensors(guid mad.GUID, device *snapshot.Device) (hot []snapshot.Sensor) {
	wasHot := func() bool { return l.tracker.open[deviceID(guid)] != nil || l.tracker.cables.hotElsewhere[guid] }
	for _, sensor := range device.Sensors {
		from := sensor.Limit.Value
		if sensor.Number == snapshot.ChipSensor {
			from -= chipHeadroom
		}
		if sensor.Limit.Known && sensor.Temperature > from-cooled && (sensor.Temperature >= from || wasHot()) {
			hot = append(hot, sensor)
		}
	}
	return hot
}

func (l *look) overheats(guid mad.GUID, device *snapshot.Device) bool {
	return len(l.hotSensors(guid, device)) > 0
}

// failedFans takes 0 rpm for a failure only beside a fan that turns, since a managed switch may report 0 for all.
func failedFans(device *snapshot.Device) (failed []snapshot.Fan) {
	anyTurns := slices.ContainsFunc(device.Fans, func(fan snapshot.Fan) bool { return fan.RPM > 0 })
	for _, fan := range device.Fans {
		if fan.TooSlow.Value || fan.RPM == 0 && anyTurns {
			failed = append(failed, fan)
		}
	}
	return failed
}

func (l *look) describeCooling(node *fabric.Node, device *snapshot.Device) finding.Finding {
	end, noun := finding.EndOf(&node.Ports[0], l.Discovery.Names), "Adapter"
	if node.IsSwitch() {
		noun = "Switch"
	}
	hot, fans := l.hotSensors(node.GUID, device), failedFans(device)
	f := finding.Finding{
		Severity: finding.Warning, Ends: []finding.End{end}, Text: fmt.Sprintf("%s %v is hot.", noun, end),
		Advice: "Check the temperature of the air that it takes in, and that nothing blocks its way. It shuts down if it gets much hotter.",
	}
	if len(fans) > 0 {
		f.Text, f.Advice = fmt.Sprintf("%s %v has a failed fan.", noun, end), "Reseat the fan's unit, or replace it."
	}
	if len(fans) > 0 && len(hot) > 0 {
		f.Text, f.Severity = fmt.Sprintf("%s %v has a failed fan, and is hot.", noun, end), finding.Critical
	}
	for _, fan := range fans {
		f.Evidence = append(f.Evidence, figure("fan_rpm", int(fan.RPM), "fan %d of %d turns at %d rpm", fan.Number, len(device.Fans), fan.RPM))
	}
	for _, sensor := range hot {
		what := fmt.Sprintf("sensor %d", sensor.Number)
		if sensor.Number == snapshot.ChipSensor {
			what = "its chip"
		}
		f.Evidence = append(f.Evidence, figure("temperature_c", sensor.Temperature, "%s is at %.0f °C; its firmware's limit is %.0f °C", what, sensor.Temperature, sensor.Limit.Value))
		if sensor.Temperature >= sensor.Limit.Value {
			f.Severity = finding.Critical
		}
	}
	if count := hotModules(device); count > 0 && len(hot) > 0 {
		f.Severity, f.Evidence = finding.Critical, append(f.Evidence, figure("hot_modules", count, "ports whose modules are past their own limit: %d", count))
	}
	if device.Serial != "" {
		f.Evidence = append(f.Evidence, figure("device", 1, "it is %s, serial %s", cmp.Or(device.Part, device.PSID), device.Serial))
	}
	return f
}

func hotModules(device *snapshot.Device) (count int) {
	for _, port := range device.Ports {
		if port == nil || port.Module == nil {
			continue
		}
		if t := port.Module.Temperature; t.Known && t.Limits.Known && t.Value > t.Limits.Value.High {
			count++
		}
	}
	return count
}

// describeFirmware names the devices that differ from most or, in a tie, from the newest.
func (l *look) describeFirmware(psid string, counts map[snapshot.Firmware]int) finding.Finding {
	versions := slices.SortedFunc(maps.Keys(counts), func(a, b snapshot.Firmware) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(b.Major, a.Major), cmp.Compare(b.Minor, a.Minor), cmp.Compare(b.Patch, a.Patch))
	})
	f := finding.Finding{
		Severity: finding.Warning, Text: fmt.Sprintf("Devices of model %s run %d versions of firmware.", psid, len(versions)),
		Advice: fmt.Sprintf("Bring them all to one version; those named do not run %v. Mute them while an upgrade is under way.", versions[0]),
	}
	for _, version := range versions {
		f.Evidence = append(f.Evidence, figure("devices", counts[version], "devices that run %v: %d", version, counts[version]))
	}
	for guid, device := range l.Diagnostics {
		if node := l.topology.Node(guid); node != nil && hasVersion(device) && device.PSID == psid && device.Firmware != versions[0] {
			f.Ends = append(f.Ends, finding.EndOf(&node.Ports[0], l.Discovery.Names))
		}
	}
	slices.SortFunc(f.Ends, func(a, b finding.End) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), cmp.Compare(a.GUID, b.GUID))
	})
	f.Ends = slices.Clone(f.Ends[:min(len(f.Ends), mostOutdated)])
	return f
}

// Unwatched says how far the fabric's optics go unwatched, in a sentence or with "". That is no finding.
func Unwatched(f *snapshot.Fabric) string {
	if f.Config.Diagnostics == 0 {
		return "Optics, bit error ratios and switch health are not being watched. Set `diagnostics = 5m` for that, or run `pmdaib cables`."
	}
	counts, seen := map[string]int{}, map[mad.GUID]bool{}
	for _, slot := range f.Diagnosed() {
		p := f.Ports.At(slot)
		if !isToBeRead(p) || seen[p.Node.GUID] {
			continue
		}
		seen[p.Node.GUID] = true
		if device := f.Diagnostics[p.Node.GUID]; device == nil {
			counts[NotYetRead]++
		} else if device.Access != snapshot.Readable {
			counts[device.Access.String()]++
		}
	}
	var parts []string
	for _, why := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d of %d (%s)", counts[why], len(seen), why))
	}
	if len(parts) == 0 {
		return ""
	}
	return "Optics are not being watched at some devices: " + strings.Join(parts, "; ") + "."
}
