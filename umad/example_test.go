package umad_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"

	"pmdaib/mad"
	"pmdaib/umad"
)

// This asks the local adapter for its name. It needs an InfiniBand port and the
// right to open its device, so `go test` only compiles it.
func Example() {
	port, err := umad.Open("/dev/infiniband/umad0", umad.Options{})
	if err != nil {
		log.Panic(err)
	}
	client := mad.NewClient(port, mad.Options{})
	defer client.Close() // This closes the port too.

	var here mad.Route // A route of no hops ends at the local node.
	reply, err := client.Do(context.Background(), mad.DirectedGet(here, mad.AttrNodeDescription, 0))
	if err != nil {
		log.Panic(err)
	}
	fmt.Printf("%q\n", mad.Description(reply.Data))
}

// The errors of Open wrap the kernel's, so a program can say what to do.
func ExampleOpen() {
	port, err := umad.Open("/dev/infiniband/no-such-umad", umad.Options{Classes: []mad.Class{mad.ClassPMA}})
	switch {
	case errors.Is(err, fs.ErrNotExist):
		fmt.Println("no such device; is ib_umad loaded?")
	case errors.Is(err, fs.ErrPermission):
		fmt.Println("run as root")
	case err != nil:
		fmt.Println(err)
	default:
		defer port.Close()
		fmt.Println("counters can be read:", port.Carries(mad.ClassPMA))
	}
	// Output: no such device; is ib_umad loaded?
}
