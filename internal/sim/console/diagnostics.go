package console

import (
	"fmt"
	"strconv"
	"strings"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

func diagnosticCommands() []command {
	return []command{
		{"cable PORT KIND [SERIAL]", "swap in a healthy copper, active-copper, aoc or cmis cable", func(a *arguments) func() {
			port := a.socket()
			cable := sim.Cable{Kind: sim.Copper + sim.CableKind(a.choice("copper", "active-copper", "aoc", "cmis"))}
			if a.more() {
				cable.Serial = a.word()
			}
			return func() { port.SetCable(cable) }
		}},
		{"dim PORT LANE DB [DB]", "have lane 0 to 3 lose that much light, and the second figure each day", func(a *arguments) func() {
			port, lane, loss, perDay := a.socket(), int(a.integer(2)), a.between(0, 40), 0.0
			if a.more() {
				perDay = a.between(0, 1e6)
			}
			return func() { port.DimLane(lane, loss, perDay) }
		}},
		{"ber PORT RAW EFFECTIVE SYMBOL", "receive bit errors at those ratios, such as 1e-6", func(a *arguments) func() {
			port, ber := a.socket(), sim.BER{Raw: a.between(0, 0.1), Effective: a.between(0, 0.1), Symbol: a.between(0, 0.1)}
			return func() { port.SetBER(ber) }
		}},
		{"fec PORT MODE", "run none, firecode, rs528, low-latency or rs544", func(a *arguments) func() {
			port, mode := a.socket(), sim.NoFEC+sim.FECMode(a.choice("none", "firecode", "rs528", "low-latency", "rs544"))
			return func() { port.SetFEC(mode) }
		}},
		{"flap PORT REASON", "drop the link for an instant, with that reason's number", func(a *arguments) func() {
			port, reason := a.socket(), mad.DownReason(a.integer(8))
			return func() { port.Flap(reason) }
		}},
		{"noise DB", "make all light stray by up to that much", func(a *arguments) func() {
			noise := a.between(0, 3)
			return func() { a.fabric.SetOpticalNoise(noise) }
		}},
		{"module PORT CELSIUS", "set a module's temperature", func(a *arguments) func() {
			port, celsius := a.socket(), a.between(-40, 127)
			return func() { port.SetModuleTemperature(celsius) }
		}},
		{"heat NODES CELSIUS", "set the chip's temperature", onNodes(func(a *arguments) func(*sim.Node) {
			celsius := a.between(-40, 150)
			return func(node *sim.Node) { node.SetTemperature(celsius) }
		})},
		{"fan NODES N RPM", "set the speed of a switch's fan, from 1 to 6", onNodes(func(a *arguments) func(*sim.Node) {
			number, rpm := int(a.integer(8)), uint16(a.integer(16))
			a.check(number >= 1 && number <= sim.Fans, "a switch has fans 1 to 6")
			return func(node *sim.Node) { node.SetFan(number, rpm) }
		})},
		{"firmware NODES VERSION [AGE]", "set the version; dbm gives light in whole dBm, and old has no registers", onNodes(func(a *arguments) func(*sim.Node) {
			firmware := next(a, parseVersion)
			if a.more() {
				firmware.NoRegisters = a.choice("dbm", "old") == 1
				firmware.WholeDBm = true
			}
			return func(node *sim.Node) { node.SetFirmware(firmware) }
		})},
		{"i2c NODES TIME", "take that long to read a module", onNodes(func(a *arguments) func(*sim.Node) {
			delay := next(a, ParseDelay)
			return func(node *sim.Node) { node.SetModuleDelay(delay) }
		})},
		{"vskey NODES KEY", "ignore vendor MADs without that VS_Key; 0 lifts it", onNodes(func(a *arguments) func(*sim.Node) {
			key := mad.Key(a.integer(64))
			return func(node *sim.Node) { node.SetVSKey(key) }
		})},
	}
}

func parseVersion(text string) (sim.Firmware, error) {
	var numbers []uint32
	parts := strings.Split(text, ".")
	for _, part := range parts {
		if number, err := strconv.ParseUint(part, 10, 32); err == nil {
			numbers = append(numbers, uint32(number))
		}
	}
	if len(parts) != 3 || len(numbers) != 3 {
		return sim.Firmware{}, fmt.Errorf("%q is not a version, such as 27.2012.1010", text)
	}
	return sim.Firmware{Major: numbers[0], Minor: numbers[1], Patch: numbers[2]}, nil
}
