/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * ib_relay is an InfiniBand adapter for tests. It has one port with QP0 and QP1,
 * which the kernel's own ib_mad and ib_umad drive as they would drive hardware.
 * It knows nothing of any fabric: a program holds /dev/ib_relay open, and plays
 * both the link and the firmware. Load it only in a virtual machine.
 */
#ifndef RELAY_H
#define RELAY_H

#include <rdma/ib_verbs.h>

#include "protocol.h"

#define RELAY_PORT 1
#define RELAY_QPS 2

struct relay_qp;

/* Each open file has one adapter. */
struct relay_adapter {
	struct ib_device ib;

	/* The description is written once, under plug_lock, before the kernel can ask for it. */
	struct mutex plug_lock;
	bool plugged;
	struct relay_description description;

	/* The firmware works on one command at a time. */
	struct mutex firmware_lock;

	/* This lock guards all that follows, and the contents of the QPs and CQs. */
	spinlock_t lock;
	struct relay_qp *qps[RELAY_QPS];
	struct list_head unread;
	wait_queue_head_t readable;
	u32 last_command;
	/* This is where the answer to the last command goes. It is NULL when none is awaited. */
	struct relay_frame *answer;
	wait_queue_head_t answered;
	bool closing;
};

static inline struct relay_adapter *to_adapter(struct ib_device *device)
{
	return container_of(device, struct relay_adapter, ib);
}

/* control.c is the file through which the program reads and writes frames. */
int relay_tell_program(struct relay_adapter *adapter, const struct relay_frame *frame);

/* device.c registers the adapter, and answers the kernel's queries about it. */
int relay_register(struct relay_adapter *adapter);

/* firmware.c has the program answer the MADs that are meant for the adapter itself. */
extern const struct ib_device_ops relay_firmware_ops;
void relay_take_answer(struct relay_adapter *adapter, const struct relay_frame *answer);
void relay_stop_firmware(struct relay_adapter *adapter);

/* queues.c sends and receives packets. */
extern const struct ib_device_ops relay_queue_ops;
int relay_receive(struct relay_adapter *adapter, const struct relay_frame *packet);

#endif
