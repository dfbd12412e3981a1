// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * This file has the program answer the MADs that are meant for the adapter itself:
 * an SMP with an empty route, a request that has arrived at the port, and the
 * query behind each file of counters/ in sysfs. The caller sleeps meanwhile, as it
 * does during a real adapter's firmware command.
 */
#include <rdma/ib_mad.h>

#include "relay.h"

#define COMMAND_TIMEOUT (60 * HZ)

static bool is_awaiting(struct relay_adapter *adapter)
{
	bool awaiting;

	spin_lock_irq(&adapter->lock);
	awaiting = adapter->answer && !adapter->closing;
	spin_unlock_irq(&adapter->lock);
	return awaiting;
}

/* run_command reports whether the program has answered. */
static bool run_command(struct relay_adapter *adapter, const struct ib_mad *request,
			struct ib_mad *reply)
{
	struct relay_frame frame = { .length = RELAY_MAD_SIZE };
	int err;

	memcpy(frame.mad, request, RELAY_MAD_SIZE);
	mutex_lock(&adapter->firmware_lock);

	spin_lock_irq(&adapter->lock);
	adapter->last_command++;
	frame.command = adapter->last_command;
	err = relay_tell_program(adapter, &frame);
	/* The frame has been copied, and now stands for a failure until an answer replaces it. */
	frame.length = 0;
	adapter->answer = &frame;
	spin_unlock_irq(&adapter->lock);

	if (!err)
		wait_event_timeout(adapter->answered, !is_awaiting(adapter), COMMAND_TIMEOUT);

	spin_lock_irq(&adapter->lock);
	adapter->answer = NULL;
	spin_unlock_irq(&adapter->lock);

	mutex_unlock(&adapter->firmware_lock);
	memcpy(reply, frame.mad, RELAY_MAD_SIZE);
	return frame.length == RELAY_MAD_SIZE;
}

/* relay_take_answer ignores an answer whose command has been given up. */
void relay_take_answer(struct relay_adapter *adapter, const struct relay_frame *answer)
{
	spin_lock_irq(&adapter->lock);
	if (adapter->answer && answer->command == adapter->last_command) {
		*adapter->answer = *answer;
		adapter->answer = NULL;
	}
	spin_unlock_irq(&adapter->lock);
	wake_up(&adapter->answered);
}

/* relay_stop_firmware fails the present command and all later ones. */
void relay_stop_firmware(struct relay_adapter *adapter)
{
	spin_lock_irq(&adapter->lock);
	adapter->closing = true;
	spin_unlock_irq(&adapter->lock);
	wake_up(&adapter->answered);
}

/* The mlx5 driver hands this class to the firmware too. */
#define VENDOR_CLASS 0x0a

static int process_mad(struct ib_device *device, int flags, u32 port, const struct ib_wc *arrival,
		       const struct ib_grh *grh, const struct ib_mad *request, struct ib_mad *reply,
		       size_t *reply_size, u16 *reply_pkey_index)
{
	struct relay_adapter *adapter = to_adapter(device);
	u8 class = request->mad_hdr.mgmt_class;
	u8 method = request->mad_hdr.method;
	bool is_smp = class == IB_MGMT_CLASS_SUBN_LID_ROUTED ||
		      class == IB_MGMT_CLASS_SUBN_DIRECTED_ROUTE;
	bool is_request = method == IB_MGMT_METHOD_GET || method == IB_MGMT_METHOD_SET;

	/* The kernel offers the driver every MAD that arrives. A bare success passes it on. */
	if (!is_request || (!is_smp && class != IB_MGMT_CLASS_PERF_MGMT && class != VENDOR_CLASS))
		return IB_MAD_RESULT_SUCCESS;
	if (is_smp && (adapter->description.flags & RELAY_REFUSES_SMPS))
		return IB_MAD_RESULT_FAILURE;
	if (!run_command(adapter, request, reply))
		return IB_MAD_RESULT_FAILURE;
	return IB_MAD_RESULT_SUCCESS | IB_MAD_RESULT_REPLY;
}

const struct ib_device_ops relay_firmware_ops = {
	.process_mad = process_mad,
};
