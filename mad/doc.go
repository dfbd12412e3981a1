// Package mad holds the formats of InfiniBand management datagrams (MADs), and
// one pipelined [Client] that exchanges them over a [Transport] without
// overloading the fabric.
//
// Attributes are views over their wire bytes. A [Field] names a run of bits,
// and serves to read a reply as well as to build one.
package mad
