// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * This file sends and receives packets, with as much of QPs, completion queues and
 * address handles as ib_mad uses. A packet goes to the program just as it was
 * posted, right or wrong, since it is the program that judges it.
 */
#include <linux/kfifo.h>
#include <linux/version.h>

#include "relay.h"

/* A work request whose Q_Key has this bit is sent with the Q_Key of its QP. */
#define USE_OWN_QKEY 0x80000000

/* Each receive buffer starts with room for a global route header, whether or not one came. */
#define RECEIVED_SIZE (sizeof(struct ib_grh) + RELAY_MAD_SIZE)

struct relay_cq {
	struct ib_cq ib;
	DECLARE_KFIFO_PTR(completions, struct ib_wc);
	bool wants_event;
};

struct receive_buffer {
	struct ib_cqe *cqe;
	u8 *memory;
};

struct relay_qp {
	struct ib_qp ib;
	DECLARE_KFIFO_PTR(buffers, struct receive_buffer);
	u32 qkey;
};

struct relay_ah {
	struct ib_ah ib;
	struct rdma_ah_attr attr;
};

#define to_cq(cq) container_of(cq, struct relay_cq, ib)
#define to_qp(qp) container_of(qp, struct relay_qp, ib)
#define to_ah(ah) container_of(ah, struct relay_ah, ib)

static int create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *init, struct ib_udata *udata)
{
	to_ah(ah)->attr = *init->ah_attr;
	return 0;
}

/* ib_mad takes a reply only if it comes from the address that this gives for the request. */
static int query_ah(struct ib_ah *ah, struct rdma_ah_attr *attr)
{
	*attr = to_ah(ah)->attr;
	return 0;
}

static int destroy_ah(struct ib_ah *ah, u32 flags)
{
	return 0;
}

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 11, 0)
static int create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *init, struct ib_udata *udata)
#else
static int create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *init,
		     struct uverbs_attr_bundle *bundle)
#endif
{
	cq->cqe = init->cqe;
	return kfifo_alloc(&to_cq(cq)->completions, init->cqe, GFP_KERNEL);
}

static int destroy_cq(struct ib_cq *cq, struct ib_udata *udata)
{
	kfifo_free(&to_cq(cq)->completions);
	return 0;
}

static int poll_cq(struct ib_cq *cq, int most, struct ib_wc *completions)
{
	return kfifo_out_spinlocked(&to_cq(cq)->completions, completions, most,
				    &to_adapter(cq->device)->lock);
}

static int req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags)
{
	struct relay_adapter *adapter = to_adapter(cq->device);
	unsigned long interrupts;
	bool waiting;

	spin_lock_irqsave(&adapter->lock, interrupts);
	to_cq(cq)->wants_event = true;
	waiting = !kfifo_is_empty(&to_cq(cq)->completions);
	spin_unlock_irqrestore(&adapter->lock, interrupts);
	return waiting && (flags & IB_CQ_REPORT_MISSED_EVENTS);
}

/* The caller holds the lock. That is safe because ib_mad's handler only schedules work. */
static void add_completion(struct ib_cq *cq, const struct ib_wc *completion)
{
	bool added = kfifo_put(&to_cq(cq)->completions, *completion);

	/* ib_mad makes the queue long enough for all that it can have posted. */
	WARN_ON_ONCE(!added);
	if (to_cq(cq)->wants_event) {
		to_cq(cq)->wants_event = false;
		cq->comp_handler(cq, cq->cq_context);
	}
}

static void set_qp(struct relay_adapter *adapter, u32 number, struct relay_qp *qp)
{
	spin_lock_irq(&adapter->lock);
	adapter->qps[number] = qp;
	spin_unlock_irq(&adapter->lock);
}

static int create_qp(struct ib_qp *qp, struct ib_qp_init_attr *init, struct ib_udata *udata)
{
	int err;

	if (init->qp_type != IB_QPT_SMI && init->qp_type != IB_QPT_GSI)
		return -EOPNOTSUPP;
	err = kfifo_alloc(&to_qp(qp)->buffers, init->cap.max_recv_wr, GFP_KERNEL);
	if (err)
		return err;
	qp->qp_num = init->qp_type == IB_QPT_SMI ? 0 : 1;
	set_qp(to_adapter(qp->device), qp->qp_num, to_qp(qp));
	return 0;
}

static int modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	if (mask & IB_QP_QKEY)
		to_qp(qp)->qkey = attr->qkey;
	return 0;
}

static int destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	set_qp(to_adapter(qp->device), qp->qp_num, NULL);
	kfifo_free(&to_qp(qp)->buffers);
	return 0;
}

/* gather copies as much of the payload as fits, and records the length of the whole. */
static void gather(struct relay_frame *packet, const struct ib_send_wr *request)
{
	int i;

	for (i = 0; i < request->num_sge; i++) {
		const struct ib_sge *piece = &request->sg_list[i];

		if (packet->length + piece->length <= RELAY_MAD_SIZE)
			memcpy(packet->mad + packet->length, (void *)(uintptr_t)piece->addr,
			       piece->length);
		packet->length += piece->length;
	}
}

/* Nothing acknowledges a datagram, so a send completes well whatever becomes of the packet. */
static int send_one(struct ib_qp *qp, const struct ib_send_wr *request)
{
	struct relay_adapter *adapter = to_adapter(qp->device);
	const struct ib_ud_wr *datagram = ud_wr(request);
	struct ib_wc completion = { .wr_cqe = request->wr_cqe, .opcode = IB_WC_SEND, .qp = qp };
	struct relay_frame packet = {
		.local_qp = qp->qp_num,
		.remote_qp = datagram->remote_qpn,
		.qkey = datagram->remote_qkey,
		.remote_lid = rdma_ah_get_dlid(&to_ah(datagram->ah)->attr),
		.pkey_index = datagram->pkey_index,
	};
	unsigned long interrupts;
	int err;

	if (qp->qp_num == 0 && (adapter->description.flags & RELAY_REFUSES_SMPS))
		return -EPERM;
	if (packet.qkey & USE_OWN_QKEY)
		packet.qkey = to_qp(qp)->qkey;
	gather(&packet, request);

	spin_lock_irqsave(&adapter->lock, interrupts);
	err = relay_tell_program(adapter, &packet);
	if (!err)
		add_completion(qp->send_cq, &completion);
	spin_unlock_irqrestore(&adapter->lock, interrupts);
	return err;
}

static int post_send(struct ib_qp *qp, const struct ib_send_wr *request,
		     const struct ib_send_wr **failed)
{
	for (; request; request = request->next) {
		int err = send_one(qp, request);

		if (err) {
			*failed = request;
			return err;
		}
	}
	return 0;
}

static int add_buffer(struct ib_qp *qp, const struct ib_recv_wr *request)
{
	struct receive_buffer buffer = { .cqe = request->wr_cqe };
	unsigned int added;

	if (request->num_sge != 1 || request->sg_list->length < RECEIVED_SIZE)
		return -EINVAL;
	buffer.memory = (u8 *)(uintptr_t)request->sg_list->addr;
	added = kfifo_in_spinlocked(&to_qp(qp)->buffers, &buffer, 1, &to_adapter(qp->device)->lock);
	return added ? 0 : -ENOMEM;
}

static int post_recv(struct ib_qp *qp, const struct ib_recv_wr *request,
		     const struct ib_recv_wr **failed)
{
	for (; request; request = request->next) {
		int err = add_buffer(qp, request);

		if (err) {
			*failed = request;
			return err;
		}
	}
	return 0;
}

/* Like hardware, this loses a packet for which no buffer has been posted. The caller holds the lock. */
static void fill_buffer(struct relay_qp *qp, const struct relay_frame *packet)
{
	struct receive_buffer buffer;
	struct ib_wc completion = {
		.opcode = IB_WC_RECV,
		.qp = &qp->ib,
		.byte_len = RECEIVED_SIZE,
		.src_qp = packet->remote_qp,
		.slid = packet->remote_lid,
		.pkey_index = packet->pkey_index,
		.port_num = RELAY_PORT,
	};
	bool found = kfifo_get(&qp->buffers, &buffer);

	if (!found)
		return;
	memcpy(buffer.memory + sizeof(struct ib_grh), packet->mad, RELAY_MAD_SIZE);
	completion.wr_cqe = buffer.cqe;
	add_completion(qp->ib.recv_cq, &completion);
}

/* relay_receive hands ib_mad a packet that has arrived from the link. */
int relay_receive(struct relay_adapter *adapter, const struct relay_frame *packet)
{
	if (packet->local_qp >= RELAY_QPS || packet->length != RELAY_MAD_SIZE)
		return -EINVAL;
	spin_lock_irq(&adapter->lock);
	if (adapter->qps[packet->local_qp])
		fill_buffer(adapter->qps[packet->local_qp], packet);
	spin_unlock_irq(&adapter->lock);
	return 0;
}

const struct ib_device_ops relay_queue_ops = {
	.create_ah = create_ah,
	.query_ah = query_ah,
	.destroy_ah = destroy_ah,
	.create_cq = create_cq,
	.destroy_cq = destroy_cq,
	.poll_cq = poll_cq,
	.req_notify_cq = req_notify_cq,
	.create_qp = create_qp,
	.modify_qp = modify_qp,
	.destroy_qp = destroy_qp,
	.post_send = post_send,
	.post_recv = post_recv,
	INIT_RDMA_OBJ_SIZE(ib_ah, relay_ah, ib),
	INIT_RDMA_OBJ_SIZE(ib_cq, relay_cq, ib),
	INIT_RDMA_OBJ_SIZE(ib_qp, relay_qp, ib),
};
