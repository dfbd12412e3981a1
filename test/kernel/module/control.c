// SPDX-License-Identifier: GPL-2.0 OR MIT
/* This file is /dev/ib_relay, through which a program plays the link and the firmware. */
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/poll.h>

#include "relay.h"

struct unread_frame {
	struct list_head link;
	struct relay_frame frame;
};

/* relay_tell_program queues a frame for the program to read. The caller holds the lock. */
int relay_tell_program(struct relay_adapter *adapter, const struct relay_frame *frame)
{
	struct unread_frame *unread = kmalloc(sizeof(*unread), GFP_ATOMIC);

	if (!unread)
		return -ENOMEM;
	unread->frame = *frame;
	list_add_tail(&unread->link, &adapter->unread);
	wake_up_interruptible(&adapter->readable);
	return 0;
}

static struct unread_frame *take_unread(struct relay_adapter *adapter)
{
	struct unread_frame *unread;

	spin_lock_irq(&adapter->lock);
	unread = list_first_entry_or_null(&adapter->unread, struct unread_frame, link);
	if (unread)
		list_del(&unread->link);
	spin_unlock_irq(&adapter->lock);
	return unread;
}

static int control_open(struct inode *inode, struct file *file)
{
	struct relay_adapter *adapter = ib_alloc_device(relay_adapter, ib);

	if (!adapter)
		return -ENOMEM;
	mutex_init(&adapter->plug_lock);
	mutex_init(&adapter->firmware_lock);
	spin_lock_init(&adapter->lock);
	INIT_LIST_HEAD(&adapter->unread);
	init_waitqueue_head(&adapter->readable);
	init_waitqueue_head(&adapter->answered);
	file->private_data = adapter;
	return stream_open(inode, file);
}

/* Closing the file pulls the adapter out, so a program that dies leaves nothing behind. */
static int control_release(struct inode *inode, struct file *file)
{
	struct relay_adapter *adapter = file->private_data;
	struct unread_frame *unread, *next;

	/* Unregistering waits for readers of sysfs, which may be waiting for the firmware. */
	relay_stop_firmware(adapter);
	if (adapter->plugged)
		ib_unregister_device(&adapter->ib);
	list_for_each_entry_safe(unread, next, &adapter->unread, link)
		kfree(unread);
	ib_dealloc_device(&adapter->ib);
	return 0;
}

/* A read never waits, since Go waits in poll. */
static ssize_t control_read(struct file *file, char __user *buffer, size_t size, loff_t *offset)
{
	struct unread_frame *unread;
	unsigned long not_copied;

	if (size != sizeof(unread->frame))
		return -EINVAL;
	unread = take_unread(file->private_data);
	if (!unread)
		return -EAGAIN;
	not_copied = copy_to_user(buffer, &unread->frame, size);
	kfree(unread);
	return not_copied ? -EFAULT : size;
}

static ssize_t control_write(struct file *file, const char __user *buffer, size_t size,
			     loff_t *offset)
{
	struct relay_adapter *adapter = file->private_data;
	struct relay_frame frame;
	int err;

	if (size != sizeof(frame))
		return -EINVAL;
	if (copy_from_user(&frame, buffer, size))
		return -EFAULT;
	if (frame.command) {
		relay_take_answer(adapter, &frame);
		return size;
	}
	err = relay_receive(adapter, &frame);
	return err ? err : size;
}

static __poll_t control_poll(struct file *file, poll_table *table)
{
	struct relay_adapter *adapter = file->private_data;
	__poll_t events = EPOLLOUT;

	poll_wait(file, &adapter->readable, table);
	spin_lock_irq(&adapter->lock);
	if (!list_empty(&adapter->unread))
		events |= EPOLLIN;
	spin_unlock_irq(&adapter->lock);
	return events;
}

static int plug(struct relay_adapter *adapter, const void __user *description)
{
	int err;

	if (adapter->plugged)
		return -EBUSY;
	if (copy_from_user(&adapter->description, description, sizeof(adapter->description)))
		return -EFAULT;
	err = relay_register(adapter);
	adapter->plugged = !err;
	return err;
}

static long control_ioctl(struct file *file, unsigned int request, unsigned long argument)
{
	struct relay_adapter *adapter = file->private_data;
	int err;

	if (request != RELAY_PLUG)
		return -ENOTTY;
	mutex_lock(&adapter->plug_lock);
	err = plug(adapter, (const void __user *)argument);
	mutex_unlock(&adapter->plug_lock);
	return err;
}

static const struct file_operations control_operations = {
	.owner = THIS_MODULE,
	.open = control_open,
	.release = control_release,
	.read = control_read,
	.write = control_write,
	.poll = control_poll,
	.unlocked_ioctl = control_ioctl,
};

static struct miscdevice control_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "ib_relay",
	.fops = &control_operations,
};
module_misc_device(control_device);

MODULE_DESCRIPTION("An InfiniBand adapter for tests, whose MADs a program answers");
MODULE_LICENSE("Dual MIT/GPL");
