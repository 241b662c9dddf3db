"""Running graphs: the device, its sessions and the forward loop."""
