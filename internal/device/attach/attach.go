// Package attach is the one way to a local port: it lists the devices, real or
// simulated, and opens a MAD client on a port of one.
package attach

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"pmdaib/internal/carry"
	"pmdaib/internal/device/host"
	"pmdaib/internal/pace"
	"pmdaib/mad"
)

// Options say where devices come from, and how to talk through them.
type Options struct {
	// Ibsim is the socket name of a simulator, whose node SIM_HOST then stands
	// in for this machine's devices. It is never guessed.
	Ibsim string
	// Include picks devices by name. One left out is never touched. Nil picks all.
	Include func(device string) bool
	// Client configures each client. Open fills in the subnet's side of it:
	// PKeyIndex, FindPKey and Manager.
	Client mad.Options
	// PKeyIndex, if set, replaces the search for the management P_Key.
	PKeyIndex *uint16
}

// A Source is this machine's devices, or a simulator's. Like a [host.Host], it
// belongs to one goroutine at a time; the connections that it opens do not.
type Source struct {
	host    *host.Host
	backend backend
	options Options
}

type backend interface {
	devices() ([]*host.Device, error)
	open(port *host.Port) (Link, error)
	close() error
}

// NewSource returns a source that obeys IB_STATSPATH and SIM_HOST.
func NewSource(options Options) *Source {
	h := host.New(os.Getenv(host.RootVariable), options.Include)
	s := &Source{host: h, backend: kernel{h}, options: options}
	if options.Ibsim != "" {
		s.backend = &simulator{host: h, options: options, node: os.Getenv("SIM_HOST")}
	}
	return s
}

// Devices is [host.Host.Devices]. A simulator that is not running gives an
// error, and a device of a new Generation once it is back.
func (s *Source) Devices() ([]*host.Device, error) { return s.backend.devices() }

// Read is [host.Host.Read].
func (s *Source) Read() { s.host.Read() }

// KeepTotalsIn is [host.Host.KeepTotalsIn].
func (s *Source) KeepTotalsIn(book *carry.Book) { s.host.KeepTotalsIn(book) }

// FollowWraps is [host.Host.FollowWraps].
func (s *Source) FollowWraps(wake pace.Signal) bool { return s.host.FollowWraps(wake) }

// Close frees what the source holds. Close its connections first.
func (s *Source) Close() error { return s.backend.close() }

// A Conn is a MAD client on a local port.
type Conn struct {
	*mad.Client
	Device string
	Port   uint8
	GUID   mad.GUID // the port's
	// HasSMI is false on a port that was known at once to lack QP0, where SMPs fail
	// with [mad.ErrNoSMI]. [Conn.SMPFault] says why, and knows of the other kind too.
	HasSMI bool
	// FirstHop starts every directed route. It is Port, except where a twin
	// device carries the SMPs.
	FirstHop uint8
	// Subnet gives the address of the subnet manager.
	Subnet *host.Subnet
	// Planarized is set where local SMPs describe one plane of the port, whose
	// width and state are not those of the whole.
	Planarized bool
	// UnadvertisedXmitWait is set for a driver that fills the port's XmitWait
	// without the capability bit.
	UnadvertisedXmitWait bool

	link    Link
	options Options
}

// String returns the port's name, such as mlx5_0:1.
func (c *Conn) String() string { return fmt.Sprintf("%s:%d", c.Device, c.Port) }

// Open starts a client on a port. An error says what is in the way; if it
// matches [host.ErrNotInfiniBand] or [host.ErrCaptured], trying again is in
// vain. It may Read.
func (s *Source) Open(port *host.Port) (*Conn, error) {
	link, err := s.backend.open(port)
	if err != nil {
		return nil, fmt.Errorf("cannot send MADs from %s: %w", port, err)
	}
	return s.Connect(port, link), nil
}

// Connect starts a client on a link that leads through a port, and takes the link over. It may Read.
func (s *Source) Connect(port *host.Port, link Link) *Conn {
	subnet := port.NewSubnet()
	return &Conn{
		Client: s.options.newClient(link.transport, subnet),
		Device: port.Device.Name, Port: port.Number, GUID: port.GUID,
		HasSMI: link.noSMI == nil, FirstHop: link.firstHop, Subnet: subnet, link: link, options: s.options,
		Planarized: port.Device.Twin != nil, UnadvertisedXmitWait: strings.HasPrefix(port.Device.Driver, "mlx5"),
	}
}

func (o Options) newClient(transport mad.Transport, subnet *host.Subnet) *mad.Client {
	options := o.Client
	options.Manager, options.FindPKey = subnet.Manager, subnet.FindPKey
	if o.PKeyIndex != nil {
		options.PKeyIndex = *o.PKeyIndex
	} else {
		options.PKeyIndex, transport = managementPKey, &pkeyFollower{Transport: transport, table: subnet}
	}
	return mad.NewClient(transport, options)
}

// Listen starts a further client on the port, for SA queries alone, which
// receives notices as [mad.Options.Noticed] says. It is the caller's to close.
func (c *Conn) Listen(noticed func(mad.Notice)) (*mad.Client, error) {
	if c.link.openForReports == nil {
		return nil, errors.ErrUnsupported
	}
	transport, err := c.link.openForReports(c.Subnet)
	if err != nil {
		return nil, err
	}
	options := c.options
	options.Client.Noticed = noticed
	return options.newClient(transport, c.Subnet), nil
}

// Dial opens the port that [Source.Find] picks. The connection is then all
// that there is to close.
func Dial(options Options, device string, number uint8) (*Conn, error) {
	s := NewSource(options)
	port, err := s.Find(device, number)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	conn, err := s.Open(port)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return conn, nil
}
