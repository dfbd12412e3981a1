package diagnostics_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"pmdaib/internal/fabric"
	"pmdaib/internal/read/diagnostics"
	"pmdaib/internal/sim"
	"pmdaib/internal/snapshot"
	"pmdaib/internal/testutil/readtest"
	"pmdaib/mad"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// onSmall runs a test on the simulated clock.
func onSmall(t *testing.T, test func(*testing.T, *sim.Fabric)) {
	synctest.Test(t, func(t *testing.T) {
		f := sim.Small()
		f.SetRoundTrip(200 * time.Microsecond)
		test(t, f)
	})
}

// readings finds those of simulated ports and nodes by name.
type readings struct {
	snapshot.Diagnostics
	f *sim.Fabric
}

func (r readings) port(name string) *snapshot.PortDiagnostics {
	return r.Port(readtest.PlaceOf(r.f.Port(name)))
}

func (r readings) device(name string) *snapshot.Device { return r.Diagnostics[r.f.Node(name).GUID] }

func readOnce(t *testing.T, f *sim.Fabric) readings {
	return readThrough(t, f, f.Origin().Attach(), mad.Options{}, diagnostics.Options{})
}

func readThrough(t *testing.T, f *sim.Fabric, transport mad.Transport, client mad.Options, options diagnostics.Options) readings {
	c := mad.NewClient(transport, client)
	defer c.Close()
	topology, err := fabric.Discover(t.Context(), c, fabric.Options{})
	require.NoError(t, err)
	found, err := diagnostics.Read(t.Context(), c, topology, options)
	require.NoError(t, err)
	return readings{found, f}
}

// tampered shows a test each register that comes back, to change or to drop.
type tampered struct {
	mad.Transport
	change func(register *mad.Register, data []byte, status *mad.Status) (keep bool)
}

func (t tampered) Receive() (kept []mad.Packet, err error) {
	for len(kept) == 0 && err == nil {
		var packets []mad.Packet
		packets, err = t.Transport.Receive()
		for _, packet := range packets {
			header, _ := mad.ParseHeader(packet.Data)
			data := packet.Data[mad.VendorDataOffset+mad.RegisterOffset:]
			if header.Class == mad.ClassVendor && header.Attribute == mad.AttrRegister {
				if !t.change(mad.FindRegister(header.Modifier, data), data, &header.Status) {
					continue
				}
				header.Put(packet.Data)
			}
			kept = append(kept, packet)
		}
	}
	return kept, err
}

func readTampered(t *testing.T, f *sim.Fabric, change func(*mad.Register, []byte, *mad.Status) bool) readings {
	return readThrough(t, f, tampered{f.Origin().Attach(), change}, mad.Options{}, diagnostics.Options{})
}

// collector is an agent that sweeps a simulated fabric.
type collector struct {
	*readtest.Agent
	machine *readtest.Machine
	f       *sim.Fabric
}

func collect(t *testing.T, f *sim.Fabric, lines ...string) collector {
	m := readtest.NewMachine(t, f.Origin())
	return collector{m.Start(append(lines, m.FabricLine(0))...), m, f}
}

// after returns the readings a while later.
func (c collector) after(while time.Duration) readings {
	time.Sleep(while)
	return readings{c.Collectors()[0].Snapshot().Diagnostics, c.f}
}

func vendorMADs(f *sim.Fabric) (sum sim.VendorStats) {
	for _, node := range f.Nodes() {
		stats := node.VendorStats()
		sum.Received, sum.Registers = sum.Received+stats.Received, sum.Registers+stats.Registers
		sum.Overlapping, sum.Harmful = sum.Overlapping+stats.Overlapping, sum.Harmful+stats.Harmful
	}
	return sum
}
