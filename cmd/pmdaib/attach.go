package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"pmdaib/internal/config"
	"pmdaib/internal/device/attach"
	"pmdaib/internal/text/safetext"
	"pmdaib/mad"
)

// attachFlags are the flags of every subcommand that sends MADs. Their names
// are those of infiniband-diags, whose ibdiag.conf gives the defaults.
type attachFlags struct {
	device    string
	port      uint8
	timeoutMS uint32
	ibsim     string
	mKey      string
	mKeyFile  string
	keyFiles  config.PortKeyFiles
	pkeyIndex uint16
	nameMap   config.NameMap

	// smpsInFlight is for a subcommand to bind to a flag of its own.
	smpsInFlight int

	// flags holds these alone.
	flags *pflag.FlagSet
}

// add defines the flags, with the short forms -C, -P, -t and -y.
func (a *attachFlags) add(flags *pflag.FlagSet) {
	a.define(flags, func(letter string) string { return letter })
}

// addLong defines the flags for a subcommand that has other uses for the letters.
func (a *attachFlags) addLong(flags *pflag.FlagSet) {
	a.define(flags, func(string) string { return "" })
}

func (a *attachFlags) define(to *pflag.FlagSet, short func(letter string) string) {
	flags := newFlagGroup()
	flags.StringVarP(&a.device, "Ca", short("C"), "", "send from this `device` (default: the first with an active InfiniBand port)")
	flags.Uint8VarP(&a.port, "Port", short("P"), 0, "send from the port with this `number`")
	flags.Uint32VarP(&a.timeoutMS, "timeout", short("t"), 0, "give up on a query after so many `milliseconds` (default 1000)")
	flags.StringVarP(&a.mKey, "m_key", short("y"), "", "M_Key to send; a `key` that is no number, such as -, asks on the terminal")
	flags.StringVar(&a.mKeyFile, "m_key-file", "", "read the M_Key from a `file` that only its owner can open")
	for i, kind := range config.PortKeyKinds {
		flags.StringVar(&a.keyFiles[i], kind.Name, "", "read each port's "+kind.Key+" from the subnet manager's `file`, which only its owner may be able to open")
	}
	flags.Uint16Var(&a.pkeyIndex, "pkey-idx", 0, "P_Key `index` to use (default: that of the management P_Key)")
	flags.StringVar(&a.ibsim, "ibsim", "", "attach to the simulator with this socket `name`, at the node in SIM_HOST")
	a.nameMap = config.NameMap{Site: config.DefaultNodeNameMap, Warn: warnOfSiteFile}
	flags.StringVar(&a.nameMap.Named, "node-name-map", "", "take node names from a `file` (default "+config.DefaultNodeNameMap+", if it exists)")
	a.flags = flags
	to.AddFlagSet(flags)
}

// warnOfSiteFile tells of a fault in one of the files that pmdaib shares with infiniband-diags.
func warnOfSiteFile(message string) {
	fmt.Fprintf(os.Stderr, "pmdaib: warning: %s\n", safetext.Terminal(message))
}

// readFabric lends the port to some work. That can take minutes on a large fabric,
// and each query has its own timeout, so it has no default limit.
func readFabric[T any](ctx context.Context, a *attachFlags, work func(context.Context, *attach.Conn) (T, error)) (result T, err error) {
	conn, err := a.dial()
	if err != nil {
		return result, err
	}
	defer conn.Close()
	result, err = work(ctx, conn)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return result, err
}

// dial opens the port that the flags choose.
func (a *attachFlags) dial() (*attach.Conn, error) {
	site, err := config.ReadDiagnostics(config.DiagnosticsPath)
	// The settings that could be read still apply.
	if err != nil {
		warnOfSiteFile(err.Error())
	}
	// The device that ibdiag.conf names does not exist in a simulator.
	if a.ibsim != "" {
		site.CA, site.Port = "", 0
	}
	key, err := a.key(site.MKey)
	if err != nil {
		return nil, err
	}
	var portKeys config.PortKeys
	portKeys.Follow(a.keyFiles)
	if err := errors.Join(portKeys.Problems()...); err != nil {
		return nil, err
	}
	options := attach.Options{Ibsim: a.ibsim, Client: mad.Options{
		MKey:         key,
		Keyring:      &portKeys.Ring,
		Timeout:      cmp.Or(time.Duration(a.timeoutMS)*time.Millisecond, site.Timeout),
		SMPsInFlight: a.smpsInFlight,
	}}
	if a.flags.Changed("pkey-idx") {
		options.PKeyIndex = &a.pkeyIndex
	}
	return attach.Dial(options, cmp.Or(a.device, site.CA), cmp.Or(a.port, site.Port))
}

// key returns the M_Key. No error repeats what was typed.
func (a *attachFlags) key(site mad.Key) (mad.Key, error) {
	switch given := a.flags.Changed("m_key"); {
	case given && a.mKeyFile != "":
		return 0, errors.New("give --m_key or --m_key-file, not both")
	case a.mKeyFile != "":
		return config.ReadKeyFile(a.mKeyFile)
	case !given:
		return site, nil
	}
	key, err := config.ParseKey(a.mKey)
	if stdin := int(os.Stdin.Fd()); err != nil && term.IsTerminal(stdin) {
		fmt.Fprint(os.Stderr, "M_Key: ")
		// A failed read returns nothing, which is refused below as not a number.
		typed, _ := term.ReadPassword(stdin)
		fmt.Fprintln(os.Stderr)
		key, err = config.ParseKey(string(typed))
	}
	if err != nil {
		return 0, fmt.Errorf("--m_key: %w", err)
	}
	return key, nil
}
