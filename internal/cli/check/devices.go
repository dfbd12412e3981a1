package check

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/device/host"
	"pmdaib/internal/text/plural"
	"pmdaib/mad"
)

// duty is what the config asks of one local port.
type duty struct {
	monitored bool
	fabric    bool
	remote    []config.Port // the configured ports of other nodes that are reached through it
	named     bool          // in the config
}

func (c *checker) isTrial() bool { return c.options.Ibsim != "" || os.Getenv(host.RootVariable) != "" }

func (c *checker) checkDevices(ctx context.Context, key mad.Key, agent registration) {
	c.heading("Devices")
	simulator := c.options.Ibsim
	if !c.isTrial() && agent.ibsim != "" {
		simulator = agent.ibsim
		c.note("the agent is registered with --ibsim %s, so that simulator is checked in place of this machine's devices", simulator)
	}
	var excluded []string
	c.source = attach.NewSource(attach.Options{Ibsim: simulator, Client: mad.Options{MKey: key, Keyring: &c.portKeys.Ring}, Include: func(device string) bool {
		wanted := c.config.WantsDevice(device)
		if !wanted {
			excluded = append(excluded, device)
		}
		return wanted
	}})
	defer c.source.Close()

	devices, err := c.source.Devices()
	if err != nil {
		fix := "make sure that sysfs is mounted and readable"
		if simulator != "" {
			fix = "start the simulator, as with `pmdaib sim --ibsim " + simulator + "`"
		}
		c.fileProblem(err, fix)
		return
	}
	var ports []*host.Port
	for _, device := range devices {
		ports = append(ports, device.Ports...)
	}
	c.readStatus(ports)
	c.listDevices(devices, excluded)
	duties := c.assign(ports, excluded)

	anyUp := slices.ContainsFunc(ports, func(p *host.Port) bool { return isUp(p) && duties[p].monitored })
	for _, local := range ports {
		if ctx.Err() == nil {
			// Most adapters have a spare port, whose empty socket is no fault.
			linkMatters := duties[local].named || !anyUp
			c.seemsSpare[local.String()] = !linkMatters && isDown(local)
			c.checkLocal(ctx, local, duties[local], linkMatters)
		}
	}
}

func (c *checker) readStatus(ports []*host.Port) {
	for _, p := range ports {
		for _, value := range []interface{ Want() }{p.State, p.PhysicalState, p.Link, p.LID, p.SMLID, p.Device.Model, p.Device.Firmware} {
			value.Want()
		}
		p.WantPlanes()
	}
	c.source.Read()
}

func (c *checker) listDevices(devices []*host.Device, excluded []string) {
	for _, device := range devices {
		facts := []string{plural.Of(len(device.Ports), "port")}
		if model, ok := device.Model.Get(); ok {
			facts = append(facts, model)
		}
		if firmware, ok := device.Firmware.Get(); ok {
			facts = append(facts, "firmware "+firmware)
		}
		if device.Driver != "" {
			facts = append(facts, "driver "+device.Driver)
		}
		if device.Twin != nil {
			facts = append(facts, "SMPs through "+device.Twin.Name)
		}
		c.ok("%s: %s", device.Name, strings.Join(facts, ", "))
	}
	if len(excluded) > 0 {
		c.problemIf(len(devices) == 0, "left out by include_devices or exclude_devices, and never opened: "+some(excluded),
			"no device is left; change those settings")
	}
	if len(devices)+len(excluded) > 0 {
		return
	}
	const drivers = "`modprobe mlx5_ib` for ConnectX-4 and later, mlx4_ib for older ones, hfi1 for Omni-Path"
	if adapters := pciAdapters(); len(adapters) > 0 {
		c.problem("there is no RDMA device, although the PCI bus has an adapter at "+some(adapters),
			"load its driver: "+drivers+"; dmesg says why one fails")
	} else {
		c.problem("there is no RDMA device, and the PCI bus shows no InfiniBand adapter",
			"if `lspci` lists one, load its driver: "+drivers+"; without hardware, try `pmdaib demo`")
	}
}

// pciAdapters returns the addresses of the InfiniBand and Omni-Path adapters.
func pciAdapters() []string {
	dir := os.Getenv(host.RootVariable) + "/sys/bus/pci/devices"
	entries, _ := os.ReadDir(dir) // a machine need not have a PCI bus
	var addresses []string
	for _, entry := range entries {
		text, _ := os.ReadFile(filepath.Join(dir, entry.Name(), "class"))
		if class := string(text); strings.HasPrefix(class, "0x0207") || strings.HasPrefix(class, "0x0208") || strings.HasPrefix(class, "0x0c06") {
			addresses = append(addresses, entry.Name())
		}
	}
	return addresses
}

// assign shares out the config's lines, and reports those whose local port is missing.
func (c *checker) assign(ports []*host.Port, excluded []string) map[*host.Port]*duty {
	duties, byVia := map[*host.Port]*duty{}, map[config.Via]*host.Port{}
	var present []string
	for _, p := range ports {
		duties[p] = &duty{monitored: len(c.config.Ports) == 0}
		byVia[config.Via{Device: p.Device.Name, Port: p.Number}] = p
		present = append(present, p.String())
	}
	var missing []config.Via
	orphans := map[config.Via][]string{}
	find := func(via config.Via, user string) *host.Port {
		local := byVia[via]
		if local != nil {
			duties[local].named = true
			return local
		}
		if len(orphans[via]) == 0 {
			missing = append(missing, via)
		}
		orphans[via] = append(orphans[via], user)
		return nil
	}
	for _, via := range c.config.Fabrics {
		if local := find(via, "the fabric line"); local != nil {
			duties[local].fabric = true
		}
	}
	for _, line := range c.config.Ports {
		switch local := find(line.Via, lineName(line)); {
		case local == nil:
		case local.GUID == line.GUID && local.Number == line.Number:
			duties[local].monitored = true
		default:
			duties[local].remote = append(duties[local].remote, line)
		}
	}
	for _, via := range missing {
		cause, fix := "does not exist", "name one of this machine's ports after via, or load the driver; it has "+cmp.Or(some(present), "none")
		if slices.Contains(excluded, via.Device) {
			cause, fix = "is left out", "change include_devices or exclude_devices, or name another port after via"
		}
		c.problem(fmt.Sprintf("%v %s, and is needed by %s", via, cause, some(orphans[via])), fix)
	}
	return duties
}

func lineName(line config.Port) string { return fmt.Sprintf("%s (line %d)", line.Name, line.Line) }
