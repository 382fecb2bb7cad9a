/* The programs give a device's numbers as the kernel packs them for its own use. */
#pragma once

#include <stdint.h>
#include <sys/sysmacros.h>
#include <sys/types.h>

#define KERNEL_MINOR_BITS 20

static inline dev_t device_from_kernel(uint32_t packed)
{
    return makedev(packed >> KERNEL_MINOR_BITS, packed & ((1U << KERNEL_MINOR_BITS) - 1));
}
