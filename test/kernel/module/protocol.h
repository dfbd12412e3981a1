/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * This is what crosses /dev/ib_relay. The Go side is in ../relay/protocol.go,
 * and the two must change together. Numbers are in the host's byte order.
 */
#ifndef RELAY_PROTOCOL_H
#define RELAY_PROTOCOL_H

#include <linux/ioctl.h>
#include <linux/types.h>

#define RELAY_MAD_SIZE 256
#define RELAY_PKEYS 32

enum relay_flags {
	/* The port has no QP0, so the kernel lets nobody register for SMPs. */
	RELAY_NO_QP0 = 1 << 0,
	/* The port has a QP0, but the driver fails every SMP. */
	RELAY_REFUSES_SMPS = 1 << 1,
	/* The kernel refuses every address that has no global route header. */
	RELAY_NEEDS_GRH = 1 << 2,
};

/* A description is all that the kernel's queries learn of the adapter and its one port. */
struct relay_description {
	__u64 node_guid;
	__u64 system_guid;
	__u64 port_guid;
	__u64 subnet_prefix;
	__u32 flags;
	__u32 capabilities;
	__u16 lid;
	__u16 sm_lid;
	__u8 state;
	__u8 physical_state;
	__u8 width;
	__u8 speed;
	__u16 pkeys[RELAY_PKEYS];
	char name[64];
};

/* RELAY_PLUG makes the adapter appear. It lasts until the file is closed. */
#define RELAY_PLUG _IOW('r', 1, struct relay_description)

/*
 * Each read and each write carries one frame. A frame is either a packet on the
 * link, or a firmware command or its answer. Only a packet has an address.
 */
struct relay_frame {
	/* This is 0 for a packet. An answer repeats the number of its command. */
	__u32 command;
	/* This is the length as sent, even if it is wrong. An answer of 0 bytes fails its command. */
	__u32 length;
	__u32 local_qp;
	__u32 remote_qp;
	__u32 qkey;
	__u16 remote_lid;
	__u16 pkey_index;
	__u8 mad[RELAY_MAD_SIZE];
};

#endif
