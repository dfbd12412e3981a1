package discover

import (
	"fmt"
	"io"

	"pmdaib/internal/fabric"
	"pmdaib/internal/slurm"
	"pmdaib/internal/text/safetext"
)

func (c *Command) writeForSlurm(w io.Writer, topology *fabric.Topology, names fabric.Names) error {
	tree, err := slurm.NewTree(topology, names)
	if err != nil {
		return err
	}
	if len(tree.Unnamed) > 0 {
		first := tree.Unnamed[0]
		c.Warn(fmt.Sprintf("adapters that are left out, since their names give no host: %d, such as %v \"%s\"", len(tree.Unnamed), first.GUID, safetext.Terminal(names.Of(first))))
	}
	return tree.Write(w)
}
