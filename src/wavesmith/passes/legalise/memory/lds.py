"""Gives each LDS variable its address, and writes the addresses into the code as constants.

A variable that only kernels name has an address of its own in each. One that a function names has
the same address in every kernel that can reach the function, so the function needs no table.
External arrays of no size all start after the others: the launch says how long they are.

Link-time passes may have been here first. Then `!absolute_symbol` fixes a variable's address, and
`"amdgpu-lds-size"` reserves the start of a kernel's LDS. The other variables come after both.
"""

from wavesmith.abi.budget import LDS_SIZE, lds_bytes, numbers_of, owns_lds
from wavesmith.analysis.call_graph import closure
from wavesmith.errors import Error
from wavesmith.ir import opcodes as op
from wavesmith.ir.types import I32, LOCAL, align_up
from wavesmith.ir.values import Function, Global, Module, Value, constant
from wavesmith.passes.legalise.memory.lds_exports import withhold_lds_users
from wavesmith.typed import Final, final

_STATIC_SIZE: Final = "llvm.amdgcn.groupstaticsize"
_TABLE: Final = "llvm.amdgcn.lds.offset.table"


@final
class _Uses:
    """What one function names."""

    def __init__(self, function: Function, module: Module) -> None:
        self.function = function
        self.variables: dict[str, Global] = {}
        self.callees: list[str] = []  # "" stands for any function
        self.users: list[Value] = []  # the operations that have an address to be written in
        self.size_queries: list[Value] = []
        self._module = module
        for value in function.operations():
            self._note(value)

    def _note(self, value: Value) -> None:
        if value.op == op.CALL:
            callee = self._module.functions.get(value.symbol)
            if value.symbol == _STATIC_SIZE:
                self.size_queries.append(value)
            elif callee is not None and callee.blocks:
                self.callees.append(value.symbol)
            elif not value.symbol.startswith("llvm."):
                self.callees.append("")
        names_variable = False
        for arg in value.args:
            if arg.block is None and not op.is_literal(arg.op) and self._note_constant(arg):
                names_variable = True
        if names_variable:
            self.users.append(value)

    def _note_constant(self, value: Value) -> bool:
        """Say whether it names an LDS variable."""
        if value.op != op.ADDRESS:
            return True in [self._note_constant(arg) for arg in value.args]
        variable = self._module.globals.get(value.symbol)
        if variable is None or variable.space != LOCAL:
            return False
        self.variables[variable.name] = variable
        return True


def _is_dynamic(variable: Global) -> bool:
    return variable.type.size == 0 and variable.initial is None


def _alignment(variable: Global) -> int:
    """Raised where that wastes little, as wide accesses need it."""
    size = variable.type.size
    return max(variable.align or variable.type.align, min(size & -size, 16))


def _order(variable: Global) -> tuple[bool, int]:
    return _is_dynamic(variable), -_alignment(variable)


def _reached(kernel: str, uses: dict[str, _Uses]) -> dict[str, Global]:
    """The variables of the functions that a kernel may call."""
    anything = [name for name in uses if not uses[name].function.is_entry]
    names = closure([kernel], lambda name: uses[name].callees if name else anything)
    functions = [uses[name] for name in names if name and not uses[name].function.is_entry]
    return {name: each for function in functions for name, each in function.variables.items()}


def lay_out_lds(module: Module) -> None:
    """Also sets each kernel's `LDS_SIZE` and `dynamic_lds`."""
    uses = {function.name: _Uses(function, module) for function in module.definitions()}
    kernels = [name for name, use in uses.items() if owns_lds(use.function)]
    _adopt_link_time_layout(module, [uses[name] for name in kernels])
    shared: dict[str, Global] = {}
    for use in uses.values():
        _refuse_initial_values(module, use)
        if not use.function.is_entry:
            shared.update(use.variables)
    needs = {
        name: uses[name].variables | (_reached(name, uses) if shared else {}) for name in kernels
    }
    common = {each.name: each.address for each in module.globals.values() if each.address >= 0}
    fixed = {name: _take_fixed(needs[name]) for name in kernels}
    ends = {name: _reserved(uses[name].function, fixed[name]) for name in kernels}
    _take_fixed(shared)
    for variable in sorted(shared.values(), key=_order):
        if not _is_dynamic(variable):
            sharers = [name for name in kernels if variable.name in needs[name]]
            common[variable.name] = _place(variable, sharers, ends)
    addresses = {name: common.copy() for name in uses}
    for name in kernels:
        for variable in sorted(needs[name].values(), key=_order):
            if variable.name not in shared and not _is_dynamic(variable):
                addresses[name][variable.name] = _place(variable, [name], ends)
    _place_dynamic(needs, shared, ends, addresses)
    for name in kernels:
        kernel = uses[name].function
        kernel.dynamic_lds = any(map(_is_dynamic, [*needs[name].values(), *fixed[name]]))
        _set_size(kernel, ends[name], fixed[name])
    if shared:
        users = [name for name in uses if not shared.keys().isdisjoint(uses[name].variables)]
        withhold_lds_users(module, [name for name in users if name not in ends])
    for name, use in uses.items():
        for user in use.users:
            user.args = [_resolved(arg, addresses[name]) for arg in user.args]
        for query in use.size_queries:
            if name not in ends:
                raise use.function.error(f"unsupported {_STATIC_SIZE} outside a kernel", query)
            query.replacement = constant(I32, ends[name])
        if use.size_queries:
            use.function.sweep()


def _adopt_link_time_layout(module: Module, kernels: list[_Uses]) -> None:
    """A kernel may reach its own variables only through a table, so they are known by their names.

    LLVM 16 states no addresses for those in its table: the module's come first, then a kernel's.
    """
    common = module.globals.get("llvm.amdgcn.module.lds")
    if common is not None and common.address < 0 and _TABLE in module.globals:
        common.address = 0
    for use in kernels:
        own = module.globals.get(f"llvm.amdgcn.kernel.{use.function.name}.lds")
        if own is not None and own.address < 0 and _TABLE in module.globals:
            own.address = align_up(0 if common is None else common.type.size, _alignment(own))
        for variable in (own, module.globals.get(f"llvm.amdgcn.{use.function.name}.dynlds")):
            if variable is not None and variable.address >= 0 and variable.space == LOCAL:
                use.variables[variable.name] = variable


def _take_fixed(variables: dict[str, Global]) -> list[Global]:
    """Remove those that have an address already, and return them."""
    return [variables.pop(each.name) for each in list(variables.values()) if each.address >= 0]


def _reserved(kernel: Function, fixed: list[Global]) -> int:
    return max([lds_bytes(kernel)] + [variable.address + variable.type.size for variable in fixed])


def _set_size(kernel: Function, size: int, fixed: list[Global]) -> None:
    problem = f"'{kernel.name}' needs {size} bytes of LDS"
    for most in numbers_of(kernel, LDS_SIZE)[1:]:
        if size > most:
            raise kernel.error(f'{problem}, and its "amdgpu-lds-size" allows {most}')
    for variable in fixed:
        if _is_dynamic(variable) and variable.address < size:
            raise kernel.error(f"{problem}, and '{variable.name}' starts at {variable.address}")
    if size:
        kernel.attributes.words[LDS_SIZE] = str(size)


def _refuse_initial_values(module: Module, use: _Uses) -> None:
    for variable in use.variables.values():
        if variable.initial is not None and variable.initial.op != op.UNDEF:
            message = f"unsupported initial value of the LDS variable {variable.name}"
            raise Error(message, module.file, variable.line, 1)


def _place(variable: Global, kernels: list[str], ends: dict[str, int]) -> int:
    address = align_up(max([0] + [ends[name] for name in kernels]), _alignment(variable))
    for name in kernels:
        ends[name] = address + variable.type.size
    return address


def _place_dynamic(
    needs: dict[str, dict[str, Global]],
    shared: dict[str, Global],
    ends: dict[str, int],
    addresses: dict[str, dict[str, int]],
) -> None:
    """Kernels whose functions use dynamic LDS are padded to one size."""
    arrays = {name: list(filter(_is_dynamic, needs[name].values())) for name in needs}
    sharers = [name for name in arrays if any(array.name in shared for array in arrays[name])]
    for kernels in [sharers] + [[name] for name in arrays if name not in sharers]:
        variables = [array for name in kernels for array in arrays[name]]
        if kernels is sharers:
            variables.extend(filter(_is_dynamic, shared.values()))
        if not variables:
            continue
        address = _place(max(variables, key=_alignment), kernels, ends)
        for name in addresses:
            if name in kernels or (kernels is sharers and name not in ends):
                addresses[name].update({array.name: address for array in variables})


def _resolved(value: Value, addresses: dict[str, int]) -> Value:
    """Constants are shared between functions, so one that changes is copied."""
    if value.op == op.ADDRESS and value.symbol in addresses:
        return constant(value.type, addresses[value.symbol])
    if value.block is not None or not value.args:
        return value
    copy = Value(value.op, value.type, [_resolved(arg, addresses) for arg in value.args], value.imm)
    copy.flags, copy.aux = value.flags, value.aux
    return copy
