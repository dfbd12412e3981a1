package sa_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pmdaib/internal/cli/sa"
	"pmdaib/internal/testutil/ibtest"
	"pmdaib/internal/testutil/testenv"
	"pmdaib/mad"
)

// Ports of ibtest.SmallTopology.
const (
	node1GUID, node1GID = "0x0002c90300001101", "fe80::2:c903:0:1101"
	node2GUID, node2GID = "0x0002c90300001201", "fe80::2:c903:0:1201"
	node3GUID, node3GID = "0x0002c90300001301", "fe80::2:c903:0:1301"
	node4GUID           = "0x0002c90300001401"

	smKey     = "0x5ec2e7"
	broadcast = "ff12:401b:ffff::ffff:ffff"

	// The shim under saquery and OpenSM loses the last 32 bytes of a MAD.
	beyondShim = "Data64/1"
)

// startOpenSM returns a fabric with a second partition, arbitration tables, a
// service, a subscription and a multicast member, and a client at node2.
func startOpenSM(t *testing.T) (ibtest.Fabric, *mad.Client) {
	t.Helper()
	dir := t.TempDir()
	partitions, settings := filepath.Join(dir, "partitions.conf"), filepath.Join(dir, "opensm.conf")
	require.NoError(t, os.WriteFile(partitions, fmt.Appendf(nil,
		"Default=0x7fff,ipoib: ALL=full;\nstorage=0x12,ipoib,sl=3,mtu=3,rate=16: %s=full, %s, %s;\n", node2GUID, node3GUID, node4GUID), 0o600))
	require.NoError(t, os.WriteFile(settings, []byte("sa_key "+smKey+"\nqos TRUE\nqos_vlarb_low 0:8,1:64,2:0,5:200\n"), 0o600))
	simulator := ibtest.StartIbsim(t, ibtest.SmallTopology())
	simulator.OpenSM("-F", settings, "-P", partitions)
	fabric := simulator.At("node2")
	client := fabric.Client()

	own := sa.NewGID(0xfe80<<48, 0x0002c90300001201)
	register := func(attribute mad.Attribute, components uint64, parts ...string) {
		data := []byte(strings.Join(parts, ""))
		_, err := client.Do(t.Context(), mad.Request{Class: mad.ClassSA, Method: mad.MethodSet, Attribute: attribute, ComponentMask: components, Data: data})
		require.NoError(t, err, "attribute %#x", attribute)
	}
	zeros := func(count int) string { return strings.Repeat("\x00", count) }
	register(0x31, 0x1F_FFFF_FFF7, "\x10\x00\x00\x00\x00\x00\xbe\xef", string(own[:]), "\xff\xff\x00\x00\xff\xff\xff\xff",
		zeros(16), "archive", zeros(57), strings.Repeat("\x01\x00\x03\x04\x05\x00\x00\x08", 8))
	register(0x03, 0, zeros(16), "\xff\xff\x00\x00\x00\x00\x01\x01\xff\xff\x00\x40\x00\x00\x01\x12\x00\x00\x00\x04")
	register(0x38, 0x10003, "\xff\x12\x40\x1b\xff\xff", zeros(6), "\xff\xff\xff\xff", string(own[:]), zeros(16), "\x01")
	return fabric, client
}

// stitched gets around ibsim's cutting of tables by asking for a port at a time.
type stitched struct{ *mad.Client }

func (s stitched) Do(ctx context.Context, request mad.Request) (*mad.Reply, error) {
	const vlArbitration = 0x36
	portPlace, perPort := map[mad.Attribute]struct{ offset, component int }{
		mad.AttrPortInfoRecord: {2, 1}, mad.AttrPKeyTableRecord: {4, 2}, vlArbitration: {3, 2},
	}[request.Attribute]
	if request.Method != mad.MethodGetTable || !perPort && request.Attribute != mad.AttrNodeRecord {
		return s.Client.Do(ctx, request)
	}
	whole := &mad.Reply{Request: request}
	for _, lid := range []byte{1, 2, 11, 12, 13, 14} {
		if request.ComponentMask&mad.ByLID != 0 && request.Data[1] != lid {
			continue
		}
		ports := []byte{1}
		if request.Attribute == vlArbitration {
			// This record is asked for by block rather than by port.
			ports = []byte{1, 2, 3, 4}
		} else if perPort && lid < 10 {
			ports = []byte{0, 1, 2, 3, 4, 5, 6, 7, 8}
		}
		for _, port := range ports {
			part := request
			part.Data, part.ComponentMask = slices.Clone(request.Data), request.ComponentMask|mad.ByLID
			part.Data[1] = lid
			if perPort {
				part.Data[portPlace.offset] = port
				part.ComponentMask |= 1 << portPlace.component
			}
			reply, err := s.Client.Do(ctx, part)
			if err != nil {
				return nil, err
			}
			whole.Data, whole.Stride = append(whole.Data, reply.Data...), max(whole.Stride, reply.Stride)
		}
	}
	return whole, nil
}

func TestAgainstOpenSM(t *testing.T) {
	fabric, client := startOpenSM(t)

	t.Run("records equal saquery's", func(t *testing.T) {
		for _, c := range []struct {
			ours string
			// saquery holds one or more runs, whose records add up to ours.
			saquery string
		}{
			{"saclassPortInfo", "CPI"},
			{"node", "NR 1;NR 2;NR 11;NR 12;NR 13;NR 14"},
			{"portinfo lid 13", "PIR 13/1/0x80"},
			{"portinfo lid 2", "PIR 2/0/0x80;PIR 2/1/0x80;PIR 2/2/0x80;PIR 2/3/0x80;PIR 2/4/0x80;PIR 2/5/0x80;PIR 2/6/0x80;PIR 2/7/0x80;PIR 2/8/0x80"},
			{"sminfo", "SMIR"}, {"swinfo", "SWIR"}, {"swinfo lid 2", "SWIR 2"}, {"link", "LR"}, {"link lid 1", "LR 1"},
			{"path sourcegid " + node2GID + " lid 13", "PR --sgid " + node2GID + " --dlid 13"},
			{"path guidpair " + node2GUID + "," + node3GUID + " pkey 0x8012", "PR --slid 12 --dlid 13 --pkey 0x8012"},
			{"path gidpair " + node3GID + "," + node1GID, "PR --slid 13 --dlid 11"},
			{"path gidlist " + node1GID + "," + node2GID + ";" + node3GID, "PR --slid 11 --dlid 13;PR --slid 12 --dlid 13"},
			{"path guidlist " + node1GUID + ";" + node3GUID + "," + node4GUID, "PR --slid 11 --dlid 13;PR --slid 11 --dlid 14"},
			{"path sourcegid " + node1GID + " portguid " + node3GUID + " serviceId 0x77 SL 0", "PR --slid 11 --dlid 13 --service_id 0x77 --sl 0"},
			{"pkey lid 13 smkey " + smKey, "PKTR 13 --smkey " + smKey},
			{"vlarb lid 13", "VLAR 13/1/1;VLAR 13/1/2;VLAR 13/1/3;VLAR 13/1/4"}, {"linfdb", "LFTR"}, {"linfdb lid 2", "LFTR 2"},
			{"service", "SR"}, {"service serviceId 0x100000000000beef portguid " + node2GUID, "SR"},
			{"inform", "IIR"}, {"inform portgid " + node2GID, "IIR"},
			{"mcmember", "MCMR"}, {"mcmember smkey " + smKey, "MCMR --smkey " + smKey},
			{"mcmember SL 3", "MCMR --sl 3"}, {"mcmember pkey 0x8012", "MCMR --pkey 0x8012"},
			{"mcmember lid 0xc001", "MCMR --mlid 0xc001"}, {"mcmember mcgid " + broadcast, "MCMR --mgid " + broadcast},
			{"mcmember portguid " + node2GUID, "MCMR --gid " + node2GID},
		} {
			t.Run(c.ours, func(t *testing.T) {
				var saquery strings.Builder
				for args := range strings.SplitSeq(c.saquery, ";") {
					saquery.WriteString(fabric.For(t).Run("saquery", strings.Fields(args)...))
				}
				words := strings.Fields(c.ours)
				assertSame(t, words[0], saquery.String(), ask(t, stitched{client}, words[0], words[1:]...), true, "Activity", beyondShim)
			})
		}
	})

	t.Run("multicast routes equal saquery's", func(t *testing.T) {
		// OpenSM routes a group only when a second port has joined, a moment later.
		third := sa.NewGID(0xfe80<<48, 0x0002c90300001301)
		join := slices.Concat([]byte("\xff\x12\x40\x1b\xff\xff\x00\x00\x00\x00\x00\x00\xff\xff\xff\xff"), third[:], make([]byte, 16), []byte{1})
		_, err := fabric.For(t).At("node3").Client().Do(t.Context(),
			mad.Request{Class: mad.ClassSA, Method: mad.MethodSet, Attribute: 0x38, ComponentMask: 0x10003, Data: join})
		require.NoError(t, err)
		require.Eventually(t, func() bool {
			var routes strings.Builder
			result, err := try(t, client, "mcfdb", "lid", "1")
			return err == nil && result.WriteText(&routes) == nil && strings.Contains(routes.String(), "2,")
		}, time.Minute, 10*time.Millisecond)
		assertSame(t, "mcfdb", fabric.For(t).Run("saquery", "MFTR", "1"), ask(t, client, "mcfdb", "lid", "1"), true)
	})

	t.Run("filters and columns of nodes", func(t *testing.T) {
		for query, want := range map[string]string{
			"lid desc node3": "13", "lid portgid " + node3GID: "13", "desc portguid " + node4GUID: "node4",
			"desc nodeguid 0002:c903:0000:1200": "node2", "portguid lid 11": node1GUID, "lid type sw": "1 2",
			"nodeguid sysguid 0x2c9030000a200": "0x0002c9030000a200", "systemguid lid 14": "0x0002c90300001400",
			"lid desc node": "", "lid type router": "", "lid type ca desc leaf1": "",
		} {
			words := strings.Fields(query)
			assert.ElementsMatch(t, strings.Fields(want), strings.Fields(printed(t, ask(t, stitched{client}, words[0], words[1:]...))), query)
		}
		assert.Zero(t, ask(t, client, "service", "serviceId", "5").Len())
		assert.Zero(t, ask(t, client, "inform", "portguid", node4GUID).Len())
	})

	t.Run("derived records", func(t *testing.T) {
		assert.Equal(t, strings.Fields(`Adapters 4 Switches 2 Routers 0 Links 6 AdapterLinks 4 InternalAdapterLinks 0
			SwitchLinks 2 InternalSwitchLinks 0 LinksToUnknownNodes 0`), strings.Fields(printed(t, ask(t, stitched{client}, "fabricinfo"))))
		assert.Equal(t, "Name,Index,PKey,SL,MTU,RateGbps,FullMembers,LimitedMembers\nDefault,0,0x7fff,0,2048,10,6,0\n0x0012,1,0x0012,3,1024,100,1,2\n",
			printed(t, ask(t, stitched{client}, "vfinfocsv", "smkey", smKey)))
		for _, filter := range [][]string{{"pkey", "0x8012"}, {"vfindex", "1"}, {"desc", "0x0012"}, {"SL", "3"}} {
			assert.Equal(t, "Name,Index,PKey,SL,MTUCode,RateCode,FullMembers,LimitedMembers\n0x0012,1,0x0012,3,3,16,1,2\n",
				printed(t, ask(t, stitched{client}, "vfinfocsv2", append(filter, "smkey", smKey)...)))
		}
	})

	t.Run("a cut table is an error", func(t *testing.T) {
		for _, outputType := range []string{"node", "lid", "portinfo", "pkey", "fabricinfo", "vfinfo"} {
			_, err := try(t, client, outputType, "smkey", smKey)
			assert.ErrorIs(t, err, mad.ErrTruncated, outputType)
			assert.ErrorContains(t, err, "ibsim")
		}
	})

	t.Run("refusals name their cause", func(t *testing.T) {
		_, err := try(t, client, "vfinfo")
		assert.ErrorContains(t, err, "give --smkey")
		_, err = try(t, client, "trace", "gidpair", node1GID+" "+node3GID)
		assert.ErrorIs(t, err, sa.ErrNotOffered)
		_, err = try(t, client, "service", "portguid", "0x55")
		assert.ErrorContains(t, err, "knows no port 0x0000000000000055")
	})
}

// OpenSM leaves many fields at 0, which would hide a wrong offset.
func TestRandomRecordsReadAsInSaquery(t *testing.T) {
	testenv.Slow(t)
	for query, saquery := range map[string]string{
		"saclassPortInfo": "CPI", "node": "NR", "portinfo": "PIR", "sminfo": "SMIR", "swinfo": "SWIR", "link": "LR",
		"path sourcegid " + node1GID: "PR", "pkey": "PKTR", "vlarb": "VLAR", "service": "SR", "mcmember": "MCMR",
		"inform": "IIR", "linfdb": "LFTR", "mcfdb": "MFTR",
	} {
		t.Run(saquery, func(t *testing.T) {
			for seed := range byte(4) {
				record := make([]byte, 176)
				_, _ = rand.NewChaCha8([32]byte{seed}).Read(record)
				switch saquery {
				case "IIR":
					record[46] = seed % 2 // generic or vendor's
				case "PKTR":
					record[3] = 0 // saquery reads the block number as OpenSM writes it
				case "SWIR":
					record[6] = 0xFF // read as ClassPortInfo, this has saquery show MulticastFDBTop
				case "NR", "SR":
					copy(record[44:], strings.Repeat("text\x00", 10)) // a line break would end saquery's field
				}
				fabric := ibtest.Scripted(t, func(mad.Header, []byte) ([]byte, mad.Status) { return record, 0 })
				words := strings.Fields(query)
				assertSame(t, words[0], fabric.Run("saquery", saquery), ask(t, fabric.Client(), words[0], words[1:]...), false, beyondShim)
			}
		})
	}
}
