package metrics

import (
	"strconv"
	"strings"

	"pmdaib/internal/device/host"
	"pmdaib/internal/snapshot"
	"pmdaib/mad"
)

// portStatus is a fact that comes from PortInfo or, for a local port that gave
// none, from sysfs.
func portStatus[T any](ofInfo func(*snapshot.Info) T, file func(*host.Port) *host.Value[T], convert func(T) value) func(*portView) value {
	return func(v *portView) value {
		if info := v.sample.Info; info != nil {
			return convert(ofInfo(info))
		}
		if v.host.Local == nil {
			return noValue
		}
		return fromFile(file(v.host.Local), convert)
	}
}

// stateKnown reports whether the link's state can be vouched for.
func (v *portView) stateKnown() bool {
	return v.StateKnown && (v.fabric == nil || v.fabric.Reachable)
}

// link returns the width and speed, which are zero unless the link is known to be up.
func (v *portView) link() mad.Link {
	if !v.stateKnown() {
		return mad.Link{}
	}
	return v.Link
}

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
