"""What NVIDIA's driver says about itself and its cards."""

import ctypes
import sys

from masklight.core.errors import DeviceError

CUDA_VERSION, DRIVER_RELEASE = 13, 580  # onnxruntime-gpu's CUDA, and the first driver that runs it


def nvidia_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def card_memories(driver: ctypes.CDLL | None) -> list[int]:
    """The bytes of each GPU that this process may use. Raises if there is none, or the driver is too old."""
    if not driver:
        raise DeviceError("CUDA doesn't run here: there is no NVIDIA driver")
    version, cards = ctypes.c_int(), ctypes.c_int()
    if (code := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(cards))) or not cards.value:
        raise DeviceError(f"CUDA doesn't run here: the NVIDIA driver finds no GPU (its result code is {code})")
    driver.cuDriverGetVersion(ctypes.byref(version))
    major, minor = version.value // 1000, version.value % 1000 // 10
    if major < CUDA_VERSION:
        raise DeviceError(
            f"CUDA doesn't run here: the NVIDIA driver goes up to CUDA {major}.{minor}, and onnxruntime needs "
            f"{CUDA_VERSION}; install driver {DRIVER_RELEASE} or later"
        )
    return [_card_memory(driver, index) for index in range(cards.value)]


def _card_memory(driver: ctypes.CDLL, index: int) -> int:
    card, size = ctypes.c_int(), ctypes.c_size_t()
    if code := driver.cuDeviceGet(ctypes.byref(card), index) or driver.cuDeviceTotalMem_v2(ctypes.byref(size), card):
        raise DeviceError(f"CUDA doesn't run here: the NVIDIA driver can't reach GPU {index} (result code {code})")
    return size.value
