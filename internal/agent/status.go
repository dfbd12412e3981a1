package agent

import (
	"strconv"
	"strings"

	"pmdaib/internal/device/host"
	"pmdaib/internal/port"
	"pmdaib/mad"
)

// info returns a local or configured port's PortInfo, if this fetch read it.
func (v *portView) info() *port.Info { return v.state.Info(v.Since) }

// portStatus is a fact that comes from PortInfo or, for a local port that gave
// none, from sysfs.
func portStatus[T any](ofInfo func(*port.Info) T, file func(*host.Port) *host.Value[T], convert func(T) value) func(*portView) value {
	return func(v *portView) value {
		if info := v.info(); info != nil {
			return convert(ofInfo(info))
		}
		if v.host.Local == nil {
			return noValue
		}
		return fromFile(file(v.host.Local), convert)
	}
}

func hostState(convert func(mad.PortState) value) func(*portView) value {
	return portStatus(func(i *port.Info) mad.PortState { return i.Port.State() },
		func(p *host.Port) *host.Value[mad.PortState] { return p.State }, convert)
}

// statusKnown reports whether the link's state can be vouched for.
func (v *portView) statusKnown() bool {
	if v.fabric != nil {
		return v.inTouch && !v.fabric.InQuestion && v.fabric.Logical != 0
	}
	if v.info() != nil {
		return true
	}
	if v.host.Local == nil {
		return false
	}
	_, _, known := v.host.SysfsLink()
	return known
}

// link returns the width and speed, which are zero unless the link is known to be up.
func (v *portView) link() mad.Link {
	if v.state == nil || !v.statusKnown() {
		return mad.Link{}
	}
	return v.state.Link
}

// peer returns the far end of a local or configured port's cable, or nil.
func (v *portView) peer() *port.Port { return v.state.Peer() }

// hasLIDs is false for RoCE and its like, whose sysfs files read 0 for want of a meaning.
func (v *portView) hasLIDs() bool {
	return v.host.Local == nil || v.host.Local.LinkLayer == "InfiniBand"
}

func assignedLID(lid mad.LID) value { return number(lid).when(lid.Assigned()) }

func speedText(speed mad.Speed) value {
	digits := strconv.FormatFloat(speed.SignalGbps(), 'f', -1, 64)
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	return text(digits + " Gbps").when(speed != 0)
}

var capabilityNames = [32]string{
	1: "SM", 2: "Notice", 3: "Trap", 4: "OptionalIPD", 5: "AutomaticMigration", 6: "SLMapping",
	7: "MKeyNVRAM", 8: "PKeyNVRAM", 9: "LedInfo", 10: "SMdisabled", 11: "SystemImageGUID",
	12: "PkeySwitchExternalPortTrap", 13: "CableInfo", 14: "ExtendedSpeeds", 15: "CapabilityMask2",
	16: "CommunicationManagement", 17: "SNMPTunneling", 18: "Reinit", 19: "DeviceManagement",
	20: "VendorClass", 21: "DRNotice", 22: "CapabilityMaskNotice", 23: "BootManagement",
	24: "IsLinkRoundTripLatency", 25: "ClientRegistration", 26: "OtherLocalChangesNotice",
	27: "LinkSpeedWidthPairsTable", 28: "VendorSpecificMadsTable", 29: "MulticastPKeyTrapSuppression",
	30: "MulticastFDBTop", 31: "HierarchyInfo",
}

func capabilitiesText(capabilities mad.PortCapabilities) value {
	var names []string
	for bit, name := range capabilityNames {
		if name != "" && capabilities.Has(1<<bit) {
			names = append(names, name)
		}
	}
	return text(strings.Join(names, ","))
}
