"""The code that a program has built in or loads, with its kernels and variables."""

from pathlib import Path

from wavesmith.codeobject.code import CodeObject
from wavesmith.errors import Error
from wavesmith.hip.abi import Status
from wavesmith.hip.stand_in import kernels
from wavesmith.hip.stand_in.calls import exported
from wavesmith.hip.stand_in.client import Refusal, require
from wavesmith.hip.stand_in.device import Device
from wavesmith.hip.stand_in.images import NoCode, code_for, read_image
from wavesmith.hip.stand_in.modules import Binary, Function, Module


def _code_at(hip: Device, address: int) -> CodeObject:
    data = read_image(lambda offset, size: hip.client.read(address + offset, size))
    return code_for(hip.target, data, "")


def _refusal(error: Error) -> Refusal:
    return Refusal(Status.NO_BINARY_FOR_GPU if isinstance(error, NoCode) else Status.INVALID_IMAGE)


# What the compiler has the program call, as it starts and ends.
@exported("__hipRegisterFatBinary", is_plain=True)
def _register_binary(hip: Device, wrapper: int) -> int:
    binary = hip.remember(Binary(hip.client.get(wrapper, "IIP")[2]))
    hip.binaries[binary] = None
    return binary.handle


@exported(
    "__hipRegisterFunction __hipRegisterVar __hipRegisterTexture __hipRegisterSurface",
    is_plain=True,
)
def _register_name(hip: Device, binary: Binary, host_address: int, name: str) -> None:
    hip.names.setdefault(host_address, (binary, name))


@exported("__hipRegisterManagedVar", is_plain=True)
def _register_managed(
    hip: Device, binary: Binary, pointer: int, first_value: int, name: str, size: int
) -> None:
    binary.managed[name] = pointer, first_value, size
    hip.names[pointer] = binary, name
    hip.add_managed(binary, name)


@exported("__hipUnregisterFatBinary", is_plain=True)
def _unregister_binary(hip: Device, binary: Binary) -> None:
    hip.wait_for(hip.queues.all_reached())
    hip.names = {address: each for address, each in hip.names.items() if each[0] is not binary}
    del hip.objects[binary.handle]
    if module := hip.binaries.pop(binary):
        hip.memory.free(module.image)


def _built_in(hip: Device, host_address: int, status: Status) -> tuple[Module, str]:
    require(host_address in hip.names, status)
    binary, name = hip.names[host_address]
    if (module := hip.binaries[binary]) is None:
        try:
            code = _code_at(hip, binary.address)
            module = hip.binaries[binary] = kernels.load(hip, code, hip.managed.get(binary, {}))
        except Error as error:
            hip.log.say(f"cannot load '{name}': {error.message}", binary)
            raise _refusal(error) from None
    return module, name


def function(hip: Device, handle: int) -> Function:
    """By the host's address of a kernel, or by a `hipFunction_t`."""
    if isinstance(found := hip.objects.get(handle), Function):
        return found
    module, name = _built_in(hip, handle, Status.INVALID_DEVICE_FUNCTION)
    if (found := module.function(name)) is None:
        raise Refusal(Status.INVALID_DEVICE_FUNCTION)
    return found


def variable(hip: Device, symbol: int) -> tuple[int, int]:
    """Its address and size. The host's name for a managed one is its address already."""
    for managed in hip.managed.values():
        for each in managed.values():
            if each.base == symbol:
                return each.base, each.size
    module, name = _built_in(hip, symbol, Status.INVALID_SYMBOL)
    if (found := module.variable(name)) is None:
        raise Refusal(Status.INVALID_SYMBOL)
    return found


@exported("hipGetSymbolAddress")
def _symbol_address(hip: Device, out: int, symbol: int) -> None:
    hip.client.put(out, "P", variable(hip, symbol)[0])


@exported("hipGetSymbolSize")
def _symbol_size(hip: Device, out: int, symbol: int) -> None:
    hip.client.put(out, "N", variable(hip, symbol)[1])


@exported("hipGetFuncBySymbol")
def _function_by_symbol(hip: Device, out: int, symbol: int) -> None:
    hip.client.put(out, "P", hip.remember(function(hip, symbol)).handle)


@exported("hipKernelNameRef hipKernelNameRefByPtr", is_plain=True)
def _kernel_name(hip: Device, handle: int) -> int:
    try:
        return hip.constant_text(function(hip, handle).program.kernel.name)
    except Refusal:
        return 0


@exported("hipModuleLoadData hipModuleLoadDataEx hipModuleLoadFatBinary")
def _load_data(hip: Device, out: int, image: int) -> None:
    require(out and image)
    try:
        hip.client.put(out, "P", hip.remember(kernels.load(hip, _code_at(hip, image), {})).handle)
    except Error as error:
        hip.log.say(f"cannot load a module: {error.message}", is_error=False)
        raise _refusal(error) from None


@exported("hipModuleLoad")
def _load(hip: Device, out: int, path: str) -> None:
    require(out and path)
    try:
        data = Path(f"/proc/{hip.client.process}/cwd", path).read_bytes()
        module = kernels.load(hip, code_for(hip.target, data, path), {})
    except OSError:
        raise Refusal(Status.FILE_NOT_FOUND) from None
    except Error as error:
        hip.log.say(f"cannot load '{path}': {error.message}", is_error=False)
        raise _refusal(error) from None
    hip.client.put(out, "P", hip.remember(module).handle)


@exported("hipModuleUnload")
def _unload(hip: Device, module: Module) -> None:
    hip.synchronise()
    for each in (module, *module.functions.values()):
        hip.objects.pop(each.handle, None)
    for allocation in (module.image, *module.managed.values()):
        hip.memory.free(allocation)


@exported("hipModuleGetFunction")
def _module_function(hip: Device, out: int, module: Module, name: str) -> None:
    require(name)
    if (found := module.function(name)) is None:
        raise Refusal(Status.NOT_FOUND)
    hip.client.put(out, "P", hip.remember(found).handle)


@exported("hipModuleGetGlobal")
def _module_variable(hip: Device, address: int, size: int, module: Module, name: str) -> None:
    require(name)
    if (found := module.variable(name)) is None:
        raise Refusal(Status.NOT_FOUND)
    for out, value in zip((address, size), found, strict=True):
        if out:
            hip.client.put(out, "N", value)
