package host

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// capacity returns the port's capacity, or 0 if it has none.
func (b *bench) capacity(p *Port) float64 {
	p.WantCapacity()
	b.Read()
	capacity, ok := p.Capacity()
	require.Equal(b.t, capacity > 0, ok)
	return capacity
}

func TestCapacity(t *testing.T) {
	roce := func(rate string) files {
		return files{"link_layer": "Ethernet", "gid_attrs/ndevs/0": "eth0", "rate": rate}
	}
	for name, test := range map[string]struct {
		driver       string
		port, netdev files
		want         float64
	}{
		"InfiniBand loses its line coding":   {"mlx5_core", files{"rate": "40 Gb/sec (4X QDR)"}, nil, 4e9},
		"Ethernet has none to lose":          {"mlx5_core", roce("40 Gb/sec (4X QDR)"), nil, 5e9},
		"the interface corrects a high rate": {"mlx4_core", roce("10 Gb/sec (1X QDR)"), files{"speed": "1000"}, 125e6},
		"the interface corrects a low rate":  {"bnxt_en", roce("100 Gb/sec (4X EDR)"), files{"speed": "200000"}, 25e9},
		"the interface needs no rate":        {"ionic", roce("invalid"), files{"speed": "800000"}, 100e9},
		"an unknown speed":                   {"mlx5_core", roce("40 Gb/sec (4X QDR)"), files{"speed": "-1"}, 0},
		"an unknown speed in 32 bits":        {"mlx5_core", roce("40 Gb/sec (4X QDR)"), files{"speed": "4294967295"}, 0},
		"an unknown speed in 16 bits":        {"mlx5_core", roce("40 Gb/sec (4X QDR)"), files{"speed": "65535"}, 0},
		"the rate for an unnamed speed":      {"bnxt_en", roce("10 Gb/sec (4X SDR)"), nil, 0},
		"a bond":                             {"bnxt_en", roce("100 Gb/sec (4X EDR)"), files{"speed": "200000", "bonding/mode": "802.3ad 4"}, 0},
		"a link that is down":                {"mlx5_core", files{"state": "1: DOWN"}, nil, 0},
		"a link with no subnet manager":      {"mlx5_core", files{"state": "2: INIT"}, nil, 25e9},
		"an unknown link layer":              {"future", files{"link_layer": "Unknown"}, nil, 0},
		"Omni-Path at half speed":            {"hfi1", files{"rate": "56 Gb/sec (4X FDR)"}, nil, 6.25e9},
		"Omni-Path on one to three lanes":    {"hfi1", files{"rate": "25 Gb/sec (1X EDR)"}, nil, 0},
	} {
		b := newBench(t)
		b.Add("renamed", test.driver, nil)
		b.Write("renamed/ports/1", test.port)
		b.Write("../net/eth0", test.netdev)
		assert.Equal(t, test.want, b.capacity(b.port()), name)
	}
}

func TestCapacityFollowsTheInterface(t *testing.T) {
	b := newBench(t)
	b.Add("iwp1s0", "cxgb4", files{"node_type": "4: RNIC", "ports/1/link_layer": "Ethernet", "ports/1/gid_attrs/ndevs/0": "eth0"})
	b.Write("../net/eth0", files{"speed": "40000"})
	p := b.port()
	assert.Equal(t, 5e9, b.capacity(p))

	b.Remove("../net/eth0")
	b.Write("../net/storage", files{"speed": "10000"})
	b.Write("iwp1s0/ports/1", files{"gid_attrs/ndevs/0": "storage"})
	assert.Equal(t, 1.25e9, b.capacity(p))
}
