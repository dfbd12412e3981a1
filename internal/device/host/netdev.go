package host

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// findNetdev returns the network interface of a port, or "".
func findNetdev(deviceDir string, port uint8) string {
	number := strconv.Itoa(int(port))
	// RoCE ties each GID to an interface, and a software device names its parent.
	for _, file := range []string{"ports/" + number + "/gid_attrs/ndevs/0", "parent"} {
		if name := readWord(filepath.Join(deviceDir, file)); name != "" {
			return name
		}
	}
	netDir := filepath.Join(deviceDir, "device", "net")
	for _, name := range list(netDir) {
		// An IPoIB partition has a parent, and shares its dev_port.
		if readWord(filepath.Join(netDir, name, "dev_port")) == strconv.Itoa(int(port)-1) &&
			!exists(filepath.Join(netDir, name, "parent")) {
			return name
		}
	}
	return ""
}

// netdevFile returns the path of a file of the port's interface, or "".
func (p *Port) netdevFile(name string) string {
	netdev := findNetdev(p.Device.dir, p.Number)
	if netdev == "" {
		return ""
	}
	return filepath.Join(p.Device.host.classDir, "net", netdev, name)
}

// surveyEthernet finds what an Ethernet port takes from its network interface.
func (p *Port) surveyEthernet() {
	// mlx5 and hns name a bond's device themselves, and udev leaves that name alone.
	p.Bond = exists(p.netdevFile("bonding")) || strings.Contains(p.Device.Name, "_bond")
	if p.ActiveMTU == nil && p.Kind == RoCE {
		p.ActiveMTU = newValue(p.Device.queue, statusBackoff, parseRoCEMTU, p.netdevLoader("mtu"))
	}
	if p.netdevSpeed == nil && exists(p.netdevFile("speed")) {
		p.netdevSpeed = newValue(p.Device.queue, statusBackoff, parseNetdevSpeed, p.netdevLoader("speed"))
	}
}

// netdevLoader looks the interface up at every read, since it can be renamed.
func (p *Port) netdevLoader(file string) loader {
	return func(buf []byte) (int, error) { return readFile(p.netdevFile(file), buf) }
}

// roceOverhead is the room that the kernel keeps for RoCE's headers.
const roceOverhead = 96

// parseRoCEMTU turns an Ethernet MTU into the largest InfiniBand MTU that fits.
func parseRoCEMTU(text []byte) (int, bool) {
	ethernet, ok := parseNumber[uint32](text)
	for mtu := 4096; ok && mtu >= 256; mtu /= 2 {
		if mtu+roceOverhead <= int(ethernet) {
			return mtu, true
		}
	}
	return 0, false
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// list returns the sorted names in a folder, or none if it cannot be read.
func list(dir string) []string {
	entries, _ := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}
