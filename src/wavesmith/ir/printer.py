"""Printing a module as text that the reader takes back.

Source form is printed as LLVM IR, which LLVM reads too. Legal form is printed in the syntax that
`syntax/legal_reader.py` describes.
"""

import re

from wavesmith.ir import floats, types
from wavesmith.ir import opcodes as op
from wavesmith.ir.locations import Locations, Position
from wavesmith.ir.quoting import is_plain_name, quoted_bytes
from wavesmith.ir.spelling import (
    attributes_text,
    constant_text,
    flags_text,
    global_name,
    join,
    ordering_text,
    predicate_text,
    quoted,
)
from wavesmith.ir.values import (
    ACQUIRE,
    NOT_PRIVATE,
    PAL_DOCUMENT,
    RELEASE,
    VA_ARG,
    Access,
    Alias,
    Attributes,
    Block,
    CallSite,
    Function,
    Global,
    Module,
    Value,
    constant,
    resolve,
)
from wavesmith.typed import Final, final

_ASM_WORDS: Final = ("sideeffect", "alignstack", "inteldialect")
_DATA_LAYOUT: Final = (
    "e-p:64:64-p1:64:64-p2:32:32-p3:32:32-p4:64:64-p5:32:32-p6:32:32-p7:160:256:256:32"
    "-p8:128:128-p9:192:256:256:32-i64:64-v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256"
    "-v512:512-v1024:1024-v2048:2048-n32:64-S32-A5-G1-ni:7:8:9"
)


def print_module(module: Module) -> str:
    parts: list[str] = []
    layout = quoted(module.data_layout or _DATA_LAYOUT)
    if module.triple:
        parts.append(f"target datalayout = {layout}\ntarget triple = {quoted(module.triple)}\n")
    elif module.data_layout:
        parts.append(f"target datalayout = {layout}\n")
    parts.append("".join([f"module asm {quoted(text)}\n" for _, text in module.assembly]))
    # An alias that the linker may replace is among the declarations too.
    variables = [each for each in module.globals.values() if each.name not in module.aliases]
    functions = [each for each in module.functions.values() if each.name not in module.aliases]
    parts.append("".join(map(_global_line, variables)))
    parts.append("".join(map(_alias_line, module.aliases.values())))
    nodes = _Nodes(module.locations)
    named = _named_metadata(module, nodes)
    parts += [_FunctionPrinter(function, module, nodes).text() for function in functions]
    parts.append(named + "".join([f"{name} = {text}\n" for text, name in nodes.names.items()]))
    return "\n".join([part for part in parts if part])


@final
class _Nodes:
    """The numbered metadata, each node once."""

    def __init__(self, locations: Locations) -> None:
        self.locations = locations
        self.names: dict[str, str] = {}

    def name(self, text: str) -> str:
        return self.names.setdefault(text, f"!{len(self.names)}")

    def _scope(self, position: Position, line: int = 0) -> str:
        source = f", source: {quoted(position.source)}" if position.source else ""
        names = f"filename: {quoted(position.file)}, directory: {quoted(position.directory)}"
        file = self.name(f"!DIFile({names}{source})")
        name = position.function.name and f"name: {quoted(position.function.name)}, "
        return self.name(f"!DISubprogram({name}file: {file}, line: {line}, spFlags: 0)")

    def of_function(self, function: Function) -> str:
        location = self.locations.at(function.line)
        return f"!dbg {self._scope(location[0], location[0].line)}" if location else ""

    def for_alias_analysis(self, value: Value) -> str:
        text, access, type = "", value.access or value.site, value.type.text
        if value.range is not None:
            text = f", !range !{{{type} {value.range[0]}, {type} {value.range[1] + 1}}}"
        lists = {"alias.scope": access.scopes, "noalias": access.noalias} if access else {}
        for kind, scopes in lists.items():
            names = [self.name(f"!{{!{quoted(s)}, !{{!{quoted(d)}}}}}") for d, s in sorted(scopes)]
            text += f", !{kind} " + self.name("!{" + ", ".join(names) + "}") if names else ""
        return text

    def of_value(self, value: Value) -> str:
        caller = ""
        for each in reversed(self.locations.at(value.line)):
            place = f"line: {each.line}, column: {each.column}, scope: {self._scope(each)}"
            caller = self.name(f"!DILocation({place}{caller and ', inlinedAt: '}{caller})")
        return caller and f", !dbg {caller}"


def _global_line(variable: Global) -> str:
    text = join(
        global_name(variable.name),
        "=",
        variable.linkage or ("external" if variable.initial is None else ""),
        variable.visibility,
        f"addrspace({variable.space})" if variable.space else "",
        "constant" if variable.constant else "global",
        variable.type.text,
        "" if variable.initial is None else constant_text(variable.initial),
    )
    if variable.section:
        text += f", section {quoted(variable.section)}"
    if variable.align:
        text += f", align {variable.align}"
    if variable.address >= 0:
        text += f", !absolute_symbol {_node([str(variable.address), str(variable.address + 1)])}"
    return text + "\n"


def _alias_line(alias: Alias) -> str:
    target = f"[{alias.size} x i8], {alias.target.type.text} {constant_text(alias.target)}\n"
    return join(global_name(alias.name), "=", alias.linkage, alias.visibility, "alias", target)


def _node(items: list[str], kind: str = "") -> str:
    texts = [
        f"i32 {item}" if item.lstrip("-").isdecimal() else "!" + quoted(item) for item in items
    ]
    if kind == PAL_DOCUMENT:
        texts = ["!" + quoted_bytes(item.encode("latin-1")) for item in items]
    if kind == "vec_type_hint" and items:
        texts[0] = f"{items[0]} poison"  # its first item stands for a type
    return "!{" + ", ".join(texts) + "}"


def _named_metadata(module: Module, numbered: _Nodes) -> str:
    flags = [["1", key, value] for key, value in module.flags.items() if value.isdecimal()]
    flags = [each for each in flags if each[1] != "Debug Info Version"]  # only locations are left
    lines: list[str] = []
    for name, nodes in (module.metadata | {"llvm.module.flags": flags}).items():
        if nodes and name.startswith(
            ("opencl.", "llvm.module.", "llvm.printf.", "amdgpu.pal.meta")
        ):
            numbers = [numbered.name(_node(node, name)) for node in nodes]
            lines.append(f"!{name} = !{{{', '.join(numbers)}}}\n")
    return "".join(lines)


def _access_metadata(value: Value, access: Access) -> str:
    text = ", !nontemporal !{i32 1}" if access.nontemporal else ""
    if access.invariant and value.op == op.LOAD:
        text += ", !amdgpu.noclobber !{}"
    pairs = [_node(note.split(":")) for note in access.notes if ":" in note]
    if pairs:
        text += ", !mmra !{" + ", ".join(pairs) + "}"
    for note in access.notes:
        if ":" not in note:
            text += f", !{note} " + ("!{i32 5, i32 6}" if note == NOT_PRIVATE else "!{}")
    return text


def _legal_fields(value: Value) -> list[str]:
    fields: list[str] = []
    if value.op != op.ICMP and value.op != op.FCMP:
        fields.append(f"imm({value.imm})" if value.imm or value.op == op.EXTRACT else "")
        fields.append("" if value.aux is types.VOID else f"aux({value.aux.text})")
    if value.symbol:
        fields.append(f"symbol({quoted(value.symbol)})")
    if value.modifiers:
        fields.append(f"modifiers({join(*[f'{k} {v}' for k, v in value.modifiers.items()])})")
    access, site = value.access, value.site
    if access is not None:
        words = join(
            f"{access.space}, {access.bits}, {access.align}",
            "volatile" if access.volatile else "",
            "nontemporal" if access.nontemporal else "",
            "invariant" if access.invariant else "",
            *[quoted(note) for note in access.notes],
            ordering_text(access),
        )
        fields.append(f"access({words})")
    if site is not None:
        head = join(quoted(site.convention), quoted(site.tail), quoted(site.constraints))
        head = join(head, attributes_text(site.attributes, of_function=True))
        fields.append(f"site({', '.join([head, *map(attributes_text, site.parameters)])})")
    return fields


def _known_bits(value: Value) -> str:
    zeros = f"zeros({value.zeros:#x})" if value.zeros else ""
    return join(zeros, f"sign_bits({value.sign_bits})" if value.sign_bits > 1 else "")


@final
class _FunctionPrinter:
    def __init__(self, function: Function, module: Module, nodes: _Nodes) -> None:
        self.function = function
        self.module = module
        self.nodes = nodes
        self.names: dict[Value | Block, str] = {}
        self.taken: dict[str, int] = {}  # each name, with its last suffix
        for argument in function.arguments:
            self.names[argument] = self._fresh(argument.name, "v")
        for block in function.blocks:
            self.names[block] = self._fresh(block.name, "b")
            for value in block.phis + block.body:
                if value.type is not types.VOID:
                    self.names[value] = self._fresh(value.name, "v")

    def _fresh(self, wanted: str, prefix: str) -> str:
        """Numbers get a prefix, since LLVM wants numbered values to be in order.

        Suffixes are dealt out afresh, so that it makes no difference whether it was printed before.
        """
        wanted = re.sub(r"(\.[0-9]+)+$", "", wanted)
        if not is_plain_name(wanted):
            wanted = prefix + wanted if wanted.isascii() and wanted.isdecimal() else prefix
        count = self.taken[wanted] = self.taken.get(wanted, -1) + 1
        return f"%{wanted}.{count}" if count else f"%{wanted}"

    def text(self) -> str:
        function = self.function
        if not function.blocks:
            return self._header() + "\n"
        lines = [join(self._header(), self.nodes.of_function(function), "{")]
        for block in function.blocks:
            lines.append(self.names[block][1:] + ":")
            for value in block.phis + block.body:
                text = self._legal(value, block) if function.legal else self._source(value, block)
                text = join(text, _known_bits(value)) + self.nodes.for_alias_analysis(value)
                text += self.nodes.of_value(value)
                result = f"{self.names[value]} = " if value in self.names else ""
                lines.append(f"  {result}{text}")
        return "\n".join(lines) + "\n}\n"

    def _header(self) -> str:
        function = self.function
        attributes = function.legal_parameters or function.parameters
        parameters = [
            join(self._passed(argument, attributes, position), _known_bits(argument))
            for position, argument in enumerate(function.arguments)
        ]
        if function.variadic:
            parameters.append("...")
        return join(
            "define" if function.blocks else "declare",
            "legal" if function.legal else "",
            function.linkage,
            function.visibility,
            function.convention,
            attributes_text(function.result_attributes),
            function.result.text,
            f"{global_name(function.name)}({', '.join(parameters)})",
            f"addrspace({function.space})" if function.space else "",
            attributes_text(function.attributes, of_function=True),
            f"section {quoted(function.section)}" if function.section else "",
            f"align {function.align}" if function.align else "",
            *[f"!{k} {_node(v, k)}" for k, v in function.metadata.items() if is_plain_name(k)],
        )

    def _bare(self, value: Value) -> str:
        value = resolve(value)
        if value.block is None and value.op != op.ARGUMENT:
            return constant_text(value)
        return self.names.get(value, f"%<deleted {op.NAMES[value.op]} {value.name}>")

    def _typed(self, values: list[Value]) -> str:
        return ", ".join([f"{value.type.text} {self._bare(value)}" for value in values])

    def _passed(self, value: Value, attributes: list[Attributes], position: int) -> str:
        words = attributes_text(attributes[position]) if position < len(attributes) else ""
        return join(value.type.text, words, self._bare(value))

    def _label(self, block: Block) -> str:
        return self.names.get(block, f"%<deleted {block.name}>")

    def _incoming(self, texts: list[str], block: Block) -> str:
        pairs = zip(texts, block.preds, strict=False)
        return ", ".join([f"[ {text}, {self._label(pred)} ]" for text, pred in pairs])

    def _source(self, value: Value, block: Block) -> str:
        if op.is_terminator(value.op):
            hint = f", !llvm.loop !{{{_node(['llvm.loop.' + value.symbol])}}}"
            return self._terminator(value, block) + (hint if value.symbol else "")
        if value.op == op.CALL or value.op == op.ASM:
            text = self._call(value)
        elif value.access is not None:
            text = self._memory_operation(value, value.access)
        else:
            text = join(op.NAMES[value.op], flags_text(value), self._operands(value, block))
        if value.ulps:
            ulps = constant(types.FLOAT, floats.from_number(types.FLOAT, value.ulps))
            text += f", !fpmath !{{{self._typed([ulps])}}}"
        return text

    def _operands(self, value: Value, block: Block) -> str:
        opcode, args = value.op, value.args
        if op.is_binary(opcode) or opcode == op.ICMP or opcode == op.FCMP:
            return join(predicate_text(value), f"{self._typed(args[:1])}, {self._bare(args[1])}")
        if opcode == op.PHI:
            return f"{value.type.text} {self._incoming([self._bare(arg) for arg in args], block)}"
        if op.is_cast(opcode):
            return f"{self._typed(args)} to {value.type.text}"
        if opcode == op.GEP:
            return f"{value.aux.text}, {self._typed(args)}"
        if opcode == op.EXTRACTVALUE or opcode == op.INSERTVALUE:
            count = 1 if opcode == op.EXTRACTVALUE else 2
            return ", ".join([self._typed(args[:count])] + [str(arg.imm) for arg in args[count:]])
        return self._typed(args)

    def _terminator(self, value: Value, block: Block) -> str:
        labels = [f"label {self._label(succ)}" for succ in block.succs]
        if value.op == op.SWITCH:
            pairs = zip(value.args[1:], labels[1:], strict=False)
            cases = [f"{self._typed([case])}, {label}" for case, label in pairs]
            return join(f"switch {self._typed(value.args[:1])}, {labels[0]} [", *cases, "]")
        if value.op == op.RET:
            return "ret " + (self._typed(value.args) or "void")
        if value.op == op.UNREACHABLE:
            return "unreachable"
        return "br " + ", ".join([self._typed([arg]) for arg in value.args] + labels)

    def _memory_operation(self, value: Value, access: Access) -> str:
        opcode, args = value.op, value.args
        if opcode == op.ALLOCA:
            count = f", {self._typed(args)}" if args else ""
            space = f", addrspace({value.type.space})" if value.type.space else ""
            return f"alloca {value.aux.text}{count}, align {access.align}{space}"
        text = join(
            op.NAMES[opcode],
            "atomic" if access.ordering and op.is_load_or_store(opcode) else "",
            "volatile" if access.volatile else "",
            value.type.text + "," if opcode == op.LOAD else value.symbol,
            self._typed(args[::-1] if opcode == op.STORE else args),
            ordering_text(access),
        )
        if opcode == op.CMPXCHG:
            text += " acquire" if access.ordering & (ACQUIRE | RELEASE) == ACQUIRE else " monotonic"
        if opcode != op.FENCE:
            text += f", align {access.align}"
        return text + _access_metadata(value, access)

    def _call(self, value: Value) -> str:
        site = value.site or CallSite()
        args, space, type = value.args, 0, value.type.text
        if value.op == op.CALL and value.symbol == VA_ARG:
            return f"va_arg {self._typed(args)}, {type}"
        if site.named >= 0:
            type += f" ({', '.join([*[arg.type.text for arg in args[: site.named]], '...'])})"
        attributes = Attributes()
        attributes.words = {k: v for k, v in site.attributes.words.items() if k not in _ASM_WORDS}
        if value.op == op.ASM:
            words = [word for word in _ASM_WORDS if word in site.attributes.words]
            callee = join("asm", *words, f"{quoted(value.symbol)}, {quoted(site.constraints)}")
        elif value.symbol:
            callee, declared = global_name(value.symbol), self.module.functions.get(value.symbol)
            space = 0 if declared is None else declared.space
        else:
            callee, space, args = self._bare(args[-1]), args[-1].type.space, args[:-1]
            if callee.startswith("@"):  # which would be read as a direct call
                callee = f"getelementptr (i8, {self._typed(value.args[-1:])}, i32 0)"
        passed = [self._passed(arg, site.parameters, position) for position, arg in enumerate(args)]
        text = join(
            site.tail,
            "call",
            flags_text(value),
            site.convention,
            attributes_text(site.result),
            f"addrspace({space})" if space else "",
            type,
            f"{callee}({', '.join(passed)})",
            attributes_text(attributes, of_function=True),
        )
        return text + "".join([f", !{k}{n} !{{}}" for k, n in (value.modifiers or {}).items()])

    def _legal_operand(self, value: Value) -> str:
        value = resolve(value)
        if value.op == op.CONST and value.type.kind == types.VECTOR:
            return f"{value.type.text} {value.imm}"
        if value.op == op.ADDRESS and value.imm:
            return f"{self._typed([value])} + {value.imm}"
        return self._typed([value]) if op.is_constant(value.op) else self._bare(value)

    def _legal(self, value: Value, block: Block) -> str:
        compared = value.aux.text if predicate_text(value) else ""
        head = [op.NAMES[value.op], flags_text(value, True), predicate_text(value), compared]
        operands = [self._legal_operand(arg) for arg in value.args]
        if value.op == op.PHI:
            return join(*head, value.type.text, self._incoming(operands, block))
        fields = _legal_fields(value)
        if value is block.body[-1] and block.succs:
            fields.append(f"to({', '.join([self._label(succ) for succ in block.succs])})")
        return join(*head, value.type.text, f"({', '.join(operands)})", *fields)
