package agent_test

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"pmdaib/internal/sim"
	"pmdaib/mad"
)

// plantCable gives the local port a cable, and returns what the metrics are to say of it and of its third lane.
func plantCable(f *sim.Fabric, prefix string) (port, lane map[string]string) {
	f.Origin().SetCable(sim.Cable{Kind: sim.AOC, Serial: "SN 42", Metres: 30})
	f.Origin().SetFEC(sim.LowLatencyRSFEC)
	f.Origin().Flap(mad.DownTooHot)
	f.Origin().DimLane(2, 3, 0)
	f.Origin().SetBER(sim.BER{Effective: 2e-11})
	prefixed := func(values map[string]string) map[string]string {
		named := map[string]string{}
		for leaf, value := range maps.All(values) {
			named[prefix+leaf] = value
		}
		return named
	}
	return prefixed(map[string]string{
			"cable.type": "active optical", "cable.serial": "SN 42", "cable.length": "30", "module.temperature": "42.5", "module.limit.rx_power.high": "3.162",
			"ber.effective": "2e-11", "ber.symbol": "0", "ber.symbol_errors": "0", "ber.fec_mode": "RS(271,257) with PLR", "ber.fec_margin": "0",
			"ber.histogram.symbols8": none, "plr.resent": "0", "last_down.reason": "module too hot", "last_down.blame": "local",
		}),
		prefixed(map[string]string{"module.rx_power": "0.501", "module.bias": "7.2"})
}

func TestAHostReadsItsOwnAdapterOnlyWhenAsked(t *testing.T) {
	f, fabric := small(t)
	port, lane := plantCable(f, "port.")
	a := startAgent(t, fabric)
	a.number("port.in.bytes", local)
	a.fetch("hca", "port.lane", "port.fec", "fabric")
	assert.Zero(t, f.Origin().Node.VendorStats())

	a.expect(local, port)
	a.expect(local+"/lane2", lane)
	assert.Positive(t, a.number("port.ber.histogram.symbols7", local))
	a.expect("ibsim0", map[string]string{"device.serial": "SD00005", "device.firmware": "20.39.2048", "device.temperature": "48"})
	assert.Zero(t, f.Node("leaf1").VendorStats())

	f.Origin().SetCable(sim.Cable{Kind: sim.Copper})
	a = startAgent(t, fabric) // The first would serve its reading of the module for a few seconds more.
	a.expect(local, map[string]string{"port.cable.type": "passive copper", "port.module.temperature": none})
	assert.Empty(t, a.fetch("port.module.rx_power")["port.module.rx_power"])

	f.Origin().Node.SetModuleDelay(1500 * time.Millisecond)
	a = startAgent(t, fabric)
	a.expect(local, map[string]string{"port.cable.type": none, "port.ber.symbol": "0", "port.state": "Active", "port.total.errors.symbol": "0"})
	stats := f.Origin().Node.VendorStats()
	assert.Zero(t, stats.Overlapping+stats.Harmful)
}

func TestACollectorServesDiagnosticsWithoutSendingAnything(t *testing.T) {
	f, fabric := small(t)
	port, lane := plantCable(f, "fabric.port.")
	f.Node("leaf1").SetFan(2, 0)
	a := startAgent(t, fabric, "fabric via "+local, "diagnostics = 1d")
	key, leaf := fmt.Sprintf("%v:1", f.Origin().Node.GUID), f.Node("leaf1").GUID.String()
	a.expect(key+" node01", port)
	a.expect(key+"/lane2", lane)
	a.expect(leaf+" leaf1", map[string]string{"fabric.device.psid": "SIM_0000054000", "fabric.device.access": "readable"})
	a.expect(leaf+"/sensor1 leaf1", map[string]string{"fabric.device.temperature": "27", "fabric.device.temperature_limit": none})
	a.expect(leaf+"/fan2 leaf1", map[string]string{"fabric.device.fan.rpm": "0", "fabric.device.fan.too_slow": "1"})

	sent := f.Node("leaf1").VendorStats()
	assert.Len(t, a.fetch("fabric.port.cable", "fabric.port.ber", "fabric.device")["fabric.device.fan.rpm"], 4*sim.Fans)
	assert.Equal(t, sent, f.Node("leaf1").VendorStats())
}
