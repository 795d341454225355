"""The numbers and layouts of HIP's C interface. Source: hip_runtime_api.h of HIP 5.2 and 7.1."""

import re
from enum import IntEnum
from typing import Any

import numpy as np

MAJORS = (5, 6, 7)
# In a launch's `extra`, these mark the address of the arguments, that of their size, and the end.
EXTRA_BUFFER, EXTRA_SIZE, EXTRA_END = 1, 2, 3
# Before HIP 6, `hipExtModuleLaunchKernel` has only this, its name in C++.
EXT_MODULE_LAUNCH = (
    "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_t"
    "jjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j"
)


class Status(IntEnum):
    """A `hipError_t`."""

    SUCCESS = 0
    INVALID_VALUE = 1
    OUT_OF_MEMORY = 2
    NOT_INITIALIZED = 3
    INVALID_CONFIGURATION = 9
    INVALID_PITCH_VALUE = 12
    INVALID_SYMBOL = 13
    INVALID_DEVICE_POINTER = 17
    INVALID_MEMCPY_DIRECTION = 21
    INSUFFICIENT_DRIVER = 35
    MISSING_CONFIGURATION = 52
    INVALID_DEVICE_FUNCTION = 98
    NO_DEVICE = 100
    INVALID_DEVICE = 101
    INVALID_IMAGE = 200
    INVALID_CONTEXT = 201
    NO_BINARY_FOR_GPU = 209
    UNSUPPORTED_LIMIT = 215
    INVALID_KERNEL_FILE = 218
    FILE_NOT_FOUND = 301
    SHARED_OBJECT_INIT_FAILED = 303
    INVALID_HANDLE = 400
    ILLEGAL_STATE = 401
    NOT_FOUND = 500
    NOT_READY = 600
    ILLEGAL_ADDRESS = 700
    LAUNCH_OUT_OF_RESOURCES = 701
    LAUNCH_TIME_OUT = 702
    CONTEXT_IS_DESTROYED = 709
    ASSERT = 710
    HOST_MEMORY_ALREADY_REGISTERED = 712
    HOST_MEMORY_NOT_REGISTERED = 713
    LAUNCH_FAILURE = 719
    COOPERATIVE_LAUNCH_TOO_LARGE = 720
    NOT_SUPPORTED = 801
    STREAM_CAPTURE_UNSUPPORTED = 900
    STREAM_CAPTURE_UNMATCHED = 903
    UNKNOWN = 999

    @classmethod
    def _missing_(cls, value: object) -> "Status":
        return cls.UNKNOWN

    @property
    def c_name(self) -> str:
        return "hip" + "Error" * bool(self) + self.name.title().replace("_", "")


_TYPES = {"char": "S", "int": "<i4", "size": "<u8"}


def _layout(declarations: str) -> np.dtype[Any]:
    """Of a structure, from such as `int a b[3]; size c`. A field of no use here is `_`."""
    fields: list[tuple[Any, ...]] = []
    for kind, *names in map(str.split, declarations.split(";")):
        for name, count in re.findall(r"(\w+)(?:\[(\d+)])?", " ".join(names)):
            label = f"_{len(fields)}" if name == "_" else name
            if kind == "char":
                fields.append((label, f"S{count}"))
            else:
                fields.append((label, _TYPES[kind], (int(count),) if count else ()))
    return np.dtype(fields, align=True)


PROPERTIES_5 = _layout("""
    char name[256]; size totalGlobalMem sharedMemPerBlock;
    int regsPerBlock warpSize maxThreadsPerBlock maxThreadsDim[3] maxGridSize[3] clockRate
        memoryClockRate memoryBusWidth; size totalConstMem;
    int major minor multiProcessorCount l2CacheSize maxThreadsPerMultiProcessor computeMode
        clockInstructionRate arch concurrentKernels pciDomainID pciBusID pciDeviceID;
    size maxSharedMemoryPerMultiProcessor; int isMultiGpuBoard canMapHostMemory gcnArch;
    char gcnArchName[256]; int integrated cooperativeLaunch _ maxTexture1DLinear maxTexture1D
        maxTexture2D[2] maxTexture3D[3];
    size _[2] memPitch textureAlignment texturePitchAlignment;
    int _[9] managedMemory directManagedMemAccessFromHost concurrentManagedAccess _[2]
""")
PROPERTIES_6 = _layout("""
    char name[256] uuid[16]; int _[3]; size totalGlobalMem sharedMemPerBlock;
    int regsPerBlock warpSize; size memPitch;
    int maxThreadsPerBlock maxThreadsDim[3] maxGridSize[3] clockRate; size totalConstMem;
    int major minor; size textureAlignment texturePitchAlignment;
    int deviceOverlap multiProcessorCount _ integrated canMapHostMemory computeMode maxTexture1D _
        maxTexture1DLinear maxTexture2D[2] _[7] maxTexture3D[3] _[25]; size _;
    int concurrentKernels _ pciBusID pciDeviceID pciDomainID _ asyncEngineCount unifiedAddressing
        memoryClockRate memoryBusWidth l2CacheSize _ maxThreadsPerMultiProcessor
        streamPrioritiesSupported globalL1CacheSupported localL1CacheSupported;
    size sharedMemPerMultiprocessor;
    int regsPerMultiprocessor managedMemory _[2] hostNativeAtomicSupported _[2]
        concurrentManagedAccess _ canUseHostPointerForRegisteredMem cooperativeLaunch _;
    size sharedMemPerBlockOptin; int _ directManagedMemAccessFromHost maxBlocksPerMultiProcessor _;
    size _; int hostRegisterSupported _[3] memoryPoolsSupported _[103]; char gcnArchName[256];
    size maxSharedMemoryPerMultiProcessor; int clockInstructionRate arch; size _[2]; int _[6]
""")
FUNCTION_ATTRIBUTES = _layout("""
    int binaryVersion cacheModeCA; size constSizeBytes localSizeBytes;
    int maxDynamicSharedSizeBytes maxThreadsPerBlock numRegs preferredShmemCarveout ptxVersion;
    size sharedSizeBytes
""")
# The fields of that, in the order of `hipFunction_attribute`.
FUNCTION_ATTRIBUTE_ORDER = (
    *("maxThreadsPerBlock", "sharedSizeBytes", "constSizeBytes", "localSizeBytes", "numRegs"),
    *("ptxVersion", "binaryVersion", "cacheModeCA", "maxDynamicSharedSizeBytes"),
    "preferredShmemCarveout",
)

# By `hipDeviceAttribute_t`: the property, which for an array has a number for each element.
DEVICE_ATTRIBUTES = {
    2: "asyncEngineCount",
    3: "canMapHostMemory",
    4: "canUseHostPointerForRegisteredMem",
    5: "clockRate",
    8: "concurrentKernels",
    9: "concurrentManagedAccess",
    10: "cooperativeLaunch",
    12: "deviceOverlap",
    13: "directManagedMemAccessFromHost",
    14: "globalL1CacheSupported",
    15: "hostNativeAtomicSupported",
    19: "l2CacheSize",
    20: "localL1CacheSupported",
    23: "major",
    24: "managedMemory",
    25: "maxBlocksPerMultiProcessor",
    26: "maxThreadsDim",
    29: "maxGridSize",
    39: "maxTexture1D",
    41: "maxTexture1DLinear",
    43: "maxTexture2D",
    49: "maxTexture3D",
    55: "maxThreadsPerBlock",
    56: "maxThreadsPerBlock",
    57: "maxThreadsPerMultiProcessor",
    58: "memPitch",
    59: "memoryBusWidth",
    60: "memoryClockRate",
    61: "minor",
    63: "multiProcessorCount",
    67: "pciBusID",
    71: "regsPerBlock",
    72: "regsPerMultiprocessor",
    74: "sharedMemPerBlock",
    75: "sharedMemPerBlockOptin",
    76: "sharedMemPerMultiprocessor",
    78: "streamPrioritiesSupported",
    81: "textureAlignment",
    82: "texturePitchAlignment",
    83: "totalConstMem",
    84: "totalGlobalMem",
    85: "unifiedAddressing",
    87: "warpSize",
    88: "memoryPoolsSupported",
    90: "hostRegisterSupported",
    10000: "clockInstructionRate",
    10002: "maxSharedMemoryPerMultiProcessor",
    10013: "canUseStreamWaitValue",
    10014: "imageSupport",
    10015: "multiProcessorCount",
    10016: "fineGrainSupport",
    10017: "wallClockRate",
    10018: "numberOfXccs",
    10019: "maxAvailableVgprsPerThread",
}
DEVICE_ATTRIBUTE_RANGES = (range(92), range(10000, 10021))
