// SPDX-License-Identifier: GPL-2.0 OR MIT
/* This file registers the adapter, and answers the kernel's queries from its description. */
#include <linux/module.h>
#include <rdma/ib_mad.h>

#include "relay.h"

static int query_device(struct ib_device *device, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	/* With this flag the kernel asks for no memory region to hold its MADs. */
	attr->kernel_cap_flags = IBK_LOCAL_DMA_LKEY;
	attr->sys_image_guid = cpu_to_be64(to_adapter(device)->description.system_guid);
	attr->max_pkeys = RELAY_PKEYS;
	return 0;
}

static int query_port(struct ib_device *device, u32 port, struct ib_port_attr *attr)
{
	const struct relay_description *description = &to_adapter(device)->description;

	attr->state = description->state;
	attr->phys_state = description->physical_state;
	attr->lid = description->lid;
	attr->sm_lid = description->sm_lid;
	attr->subnet_prefix = description->subnet_prefix;
	attr->port_cap_flags = description->capabilities;
	attr->active_width = description->width;
	attr->active_speed = description->speed;
	attr->max_mtu = IB_MTU_4096;
	attr->active_mtu = IB_MTU_4096;
	attr->gid_tbl_len = 1;
	attr->pkey_tbl_len = RELAY_PKEYS;
	return 0;
}

static int get_port_immutable(struct ib_device *device, u32 port,
			      struct ib_port_immutable *immutable)
{
	u32 flags = to_adapter(device)->description.flags;

	immutable->core_cap_flags = RDMA_CORE_PORT_IBA_IB;
	if (flags & RELAY_NO_QP0)
		immutable->core_cap_flags &= ~RDMA_CORE_CAP_IB_SMI;
	if (flags & RELAY_NEEDS_GRH)
		immutable->core_cap_flags |= RDMA_CORE_CAP_IB_GRH_REQUIRED;
	immutable->gid_tbl_len = 1;
	immutable->pkey_tbl_len = RELAY_PKEYS;
	immutable->max_mad_size = IB_MGMT_MAD_SIZE;
	return 0;
}

static int query_pkey(struct ib_device *device, u32 port, u16 index, u16 *pkey)
{
	if (index >= RELAY_PKEYS)
		return -EINVAL;
	*pkey = to_adapter(device)->description.pkeys[index];
	return 0;
}

static int query_gid(struct ib_device *device, u32 port, int index, union ib_gid *gid)
{
	const struct relay_description *description = &to_adapter(device)->description;

	gid->global.subnet_prefix = cpu_to_be64(description->subnet_prefix);
	gid->global.interface_id = cpu_to_be64(description->port_guid);
	return 0;
}

/*
 * The kernel starts ib_mad only on a device that offers protection domains and
 * memory regions. MADs need nothing of either, so what follows is empty.
 */
struct relay_pd {
	struct ib_pd ib;
};

static int accept_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return 0;
}

static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length, u64 address, int access,
				 struct ib_udata *udata)
{
	return ERR_PTR(-EOPNOTSUPP);
}

static int dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	return -EOPNOTSUPP;
}

static const struct ib_device_ops device_ops = {
	.owner = THIS_MODULE,
	.driver_id = RDMA_DRIVER_UNKNOWN,
	.query_device = query_device,
	.query_port = query_port,
	.get_port_immutable = get_port_immutable,
	.query_pkey = query_pkey,
	.query_gid = query_gid,
	.alloc_pd = accept_pd,
	.dealloc_pd = accept_pd,
	.get_dma_mr = get_dma_mr,
	.reg_user_mr = reg_user_mr,
	.dereg_mr = dereg_mr,
	INIT_RDMA_OBJ_SIZE(ib_pd, relay_pd, ib),
};

/* relay_register sends a firmware command, so the program must already be reading. */
int relay_register(struct relay_adapter *adapter)
{
	struct ib_device *device = &adapter->ib;

	device->node_type = RDMA_NODE_IB_CA;
	device->node_guid = cpu_to_be64(adapter->description.node_guid);
	memcpy(device->node_desc, adapter->description.name, sizeof(device->node_desc));
	device->phys_port_cnt = 1;
	device->num_comp_vectors = 1;
	ib_set_device_ops(device, &device_ops);
	ib_set_device_ops(device, &relay_firmware_ops);
	ib_set_device_ops(device, &relay_queue_ops);
	/* With no device to do DMA, the addresses in work requests are plain kernel pointers. */
	return ib_register_device(device, "relay%d", NULL);
}
