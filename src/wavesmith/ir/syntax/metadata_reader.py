"""Reading metadata: numbered and named nodes, and their uses by instructions and globals.

Nodes are defined after their uses. A use is noted, and settled once the module has been read.
A node is only stepped over until something asks for its contents.
"""

from wavesmith.ir import floats, types, values
from wavesmith.ir import opcodes as op
from wavesmith.ir.annotations import (
    HONOURED,
    MODULE_FLAG,
    NAMED,
    ON_FUNCTION,
    ON_INSTRUCTION,
    ON_VARIABLE,
    names_in,
)
from wavesmith.ir.syntax.constant_reader import ConstantReader
from wavesmith.ir.syntax.upgrades import SCOPE_DECLARATION
from wavesmith.ir.values import PAL_DOCUMENT, Access, Block, Function, Global, Module, Scopes, Value
from wavesmith.typed import Final, final

_WANTED_METADATA: Final = frozenset(["!" + name for name in names_in(ON_INSTRUCTION, HONOURED)])
_WITH_CONTENTS: Final = frozenset(
    ["!alias.scope", "!fpmath", "!llvm.loop", "!mmra", "!noalias", "!noalias.addrspace", "!range"]
)
_HANDLES: Final = ".amdgpu.kernel.runtime.handle"
_FURTHEST_SEARCH: Final = 256  # blocks
_INVARIANT: Final = ("!invariant.load", "!amdgpu.noclobber")
_VERSION_FLAGS: Final = {"amdgpu_code_object_version": "amdhsa_code_object_version"}  # by old name


def _may_repeat(block: Block) -> bool:
    """Whether it may be on a cycle."""
    reached, seen = list(block.succs), set(block.succs)
    for each in reached:
        if each is block or len(reached) > _FURTHEST_SEARCH:
            return True
        reached += [succ for succ in each.succs if succ not in seen]
        seen.update(each.succs)
    return False


def _note_lds_variable(value: Value, note: str) -> None:
    """As `note-lds-variables` leaves it."""
    number = note[len(values.LDS_VARIABLE) :]
    if value.access is not None:
        value.access.notes.append(note)
    elif value.op == op.CALL and number.isdecimal():
        value.modifiers = {values.LDS_VARIABLE: int(number[-4:])}


@final
class MetadataReader:
    def __init__(self, constants: ConstantReader) -> None:
        self.cursor = constants.cursor
        self.types = constants.types
        self.constants = constants
        self.nodes: dict[str, int] = {}  # where each numbered node's definition starts
        self.named_nodes: dict[str, int] = {}
        # Uses, each with the index of its node's token. The token before that is its kind.
        self.on_instructions: list[tuple[Value, int]] = []
        self.on_functions: list[tuple[Function, int]] = []
        self.fixed_variables: list[tuple[Global, int]] = []
        self.arguments: list[tuple[Value, int]] = []
        self.declared_scopes: dict[Block, list[int]] = {}
        self.scope_lists: dict[str, Scopes] = {}  # by node

    def read_definition(self, name: str) -> None:
        (self.nodes if name[1:].isdecimal() else self.named_nodes)[name] = self.cursor.at
        self._skip_node()

    def read_argument(self) -> Value:
        """It becomes an UNDEF whose symbol is the string, or the first item of the node."""
        argument = Value(op.UNDEF, types.METADATA, [])
        self.arguments.append((argument, self.cursor.at))
        self._skip_node()
        return argument

    def note_dropped_call(self, block: Block, start: int) -> None:
        tokens = self.cursor.tokens[start : self.cursor.at]
        if SCOPE_DECLARATION in tokens:  # which "(" and "metadata" follow
            at = start + tokens.index(SCOPE_DECLARATION) + 3
            self.declared_scopes.setdefault(block, []).append(at)

    def read_global_attachment(self, owner: Function | Global | None) -> None:
        """Those of a function's declaration have no owner, and are only checked."""
        cursor = self.cursor
        kind = cursor.name(cursor.take())
        cursor.allow(ON_VARIABLE if isinstance(owner, Global) else ON_FUNCTION, kind, cursor.at - 1)
        if isinstance(owner, Function) and kind != "dbg":
            self.on_functions.append((owner, cursor.at))
        elif isinstance(owner, Global) and kind == "absolute_symbol":
            self.fixed_variables.append((owner, cursor.at))
        self._skip_node()

    def read_attachments(self, value: Value) -> None:
        cursor = self.cursor
        while cursor.accept(","):
            kind = cursor.peek()
            if not kind.startswith("!"):
                raise cursor.expected("metadata")
            cursor.at += 1
            if kind in _WITH_CONTENTS:
                self.on_instructions.append((value, cursor.at))
            elif kind in _WANTED_METADATA and value.access is not None:
                if kind == "!nontemporal":
                    value.access.nontemporal = True
                elif kind not in _INVARIANT:
                    value.access.notes.append(kind[1:])
                elif value.flags == op.READS:
                    value.access.invariant = True
            elif kind.startswith(values.LDS_VARIABLE, 1):
                _note_lds_variable(value, kind[1:])
            self._skip_node()

    def _skip_node(self) -> None:
        """Step over a reference to a node, a string, or a node written in place."""
        cursor = self.cursor
        cursor.accept("distinct")
        token = cursor.peek()
        if not token.startswith("!"):
            raise cursor.expected("metadata")
        cursor.at += 1
        if token == "!" or cursor.peek() == "(":
            cursor.skip_group()

    def _node_items(self, at: int) -> list[int]:
        """Where the items start of the node that is referred to, or written, at this token."""
        cursor = self.cursor
        resume = cursor.at
        cursor.at = self.nodes.get(cursor.tokens[at], at)
        cursor.accept("distinct")
        items: list[int] = []
        if cursor.accept("!"):
            cursor.expect("{")
            while cursor.list_goes_on("}", not items):
                items.append(cursor.at)
                while cursor.peek() != "," and cursor.peek() != "}":
                    if cursor.peek() in ("(", "[", "{"):
                        cursor.skip_group()
                    else:
                        cursor.take()
        elif cursor.at == at and not cursor.peek().startswith("!DI"):
            raise cursor.error(f"the metadata {cursor.shown(cursor.peek())} is not defined")
        cursor.at = resume
        return items

    def _item_text(self, at: int) -> str:
        """A string's contents, a scalar constant without its type, or any other first token."""
        token = self.cursor.tokens[at]
        if token.startswith('!"'):
            return self.cursor.string(token)
        return self.cursor.tokens[at + 1] if token in self.types.known else token

    def _node_texts(self, at: int) -> list[str]:
        return [self._item_text(item) for item in self._node_items(at)]

    def settle(self, module: Module) -> None:
        cursor = self.cursor
        self._settle_instructions()
        for argument, at in self.arguments:
            texts = [self._item_text(at)] if '"' in cursor.tokens[at] else self._node_texts(at)
            argument.symbol = texts[0] if texts else ""
        for function, at in self.on_functions:
            if cursor.tokens[at - 1] == "!associated":
                self._settle_handle(module, function, at)
                continue
            texts = function.metadata[cursor.name(cursor.tokens[at - 1])] = self._node_texts(at)
            if cursor.tokens[at - 1] == "!vec_type_hint" and texts:
                cursor.at = self._node_items(at)[0]  # only this item's type means anything
                texts[0] = self.types.read_type().text
        for token, at in self.named_nodes.items():
            self._settle_named(module, token, at)
        for variable, at in self.fixed_variables:
            bounds = [int(text[:12]) for text in self._node_texts(at) if text.isdecimal()]
            if variable.space != types.LOCAL or len(bounds) != 2 or bounds[1] != bounds[0] + 1:
                raise cursor.error("unsupported: !absolute_symbol, but for one address in LDS", at)
            variable.address = bounds[0]

    def _settle_handle(self, module: Module, function: Function, at: int) -> None:
        """An enqueued kernel's handle becomes the attribute that older releases name it by."""
        for item in self._node_items(at)[:1]:
            self.cursor.at = item
            pointer = self.constants.read_typed_constant()
            while pointer.args:
                pointer = pointer.args[0]
            variable = module.globals.get(pointer.symbol)
            if variable is not None and variable.section == _HANDLES:
                function.attributes.words[values.HANDLE] = variable.name

    def _settle_instructions(self) -> None:
        ulps: dict[str, float] = {}
        # Each run of its declaration begins a scope afresh, so such a one parts no two rounds.
        repeated = [ats for block, ats in self.declared_scopes.items() if _may_repeat(block)]
        renewed = {scope for ats in repeated for at in ats for scope in self._scopes(at)}
        for value, at in self.on_instructions:
            kind, node = self.cursor.tokens[at - 1], self.cursor.tokens[at]
            if kind == "!fpmath":
                if node == "!" or node not in ulps:
                    ulps[node] = self._read_ulps(at)
                value.ulps = ulps[node]
            elif kind == "!llvm.loop":
                self._settle_loop_hints(value, at)
            elif kind == "!range":
                self._settle_range(value, self._node_texts(at))
            elif kind == "!alias.scope" and (scoped := value.access or value.site):
                scoped.scopes = self._scopes(at)
            elif kind == "!noalias" and (scoped := value.access or value.site):
                scopes = self._scopes(at)
                scoped.noalias = scopes - renewed if renewed else scopes
            elif value.access is None:
                continue
            elif kind == "!mmra":
                self._settle_relaxations(value.access, at)
            elif self._ranges_hold(at, types.PRIVATE):
                value.access.notes.append(values.NOT_PRIVATE)

    def _scopes(self, at: int) -> Scopes:
        """The first item of a scope, or of a domain, is its name: a string, or the node itself."""
        node = self.cursor.tokens[at]
        if node not in self.scope_lists or node not in self.nodes:
            found: list[tuple[str, str]] = []
            for scope in self._node_items(at):
                items = self._node_items(scope)
                domain = self._node_texts(items[1]) if len(items) > 1 else []
                if not domain:
                    raise self.cursor.error("an alias scope needs a name and a domain", scope)
                found.append((domain[0], self._item_text(items[0])))
            self.scope_lists[node] = frozenset(found)
        return self.scope_lists[node]

    def _settle_range(self, value: Value, texts: list[str]) -> None:
        """Only a single range, of numbers that are not negative, is kept."""
        ends = [int(text) for text in texts if text.isdecimal() and len(text) < 20]
        if len(ends) == len(texts) == 2 and value.type.kind == types.INTEGER:
            if ends[0] < ends[1] < 1 << value.type.bits - 1 and value.op in (op.LOAD, op.CALL):
                value.range = ends[0], ends[1] - 1

    def _ranges_hold(self, at: int, number: int) -> bool:
        """A range is its first number and the one after its last. One that wraps is ignored."""
        texts = self._node_texts(at)
        return any(
            low.isdecimal() and high.isdecimal() and int(low[:12]) <= number < int(high[:12])
            for low, high in zip(texts[::2], texts[1::2], strict=False)
        )

    def _read_ulps(self, at: int) -> float:
        items = self._node_items(at)
        if len(items) != 1:
            raise self.cursor.error("!fpmath takes one float", at)
        self.cursor.at = items[0]
        self.cursor.expect("float")
        return floats.to_number(types.FLOAT, self.constants.read_constant(types.FLOAT).imm)

    def _settle_loop_hints(self, branch: Value, at: int) -> None:
        """The branch's symbol becomes "unroll.disable", "unroll.full" or the like."""
        for item in self._node_items(at):
            if self.cursor.tokens[item] in self.nodes or self.cursor.tokens[item] == "!":
                for text in self._node_texts(item)[:1]:
                    if text.startswith("llvm.loop.unroll.") and "runtime" not in text:
                        branch.symbol = text.removeprefix("llvm.loop.")

    def _settle_relaxations(self, access: Access, at: int) -> None:
        """A node is one pair of strings, or a list of such nodes. A note is "key:value"."""
        items = self._node_items(at)
        for pair in items if items and '"' not in self.cursor.tokens[items[0]] else [at]:
            access.notes.append(":".join(self._node_texts(pair)))

    def _settle_named(self, module: Module, token: str, at: int) -> None:
        cursor = self.cursor
        items = [item for item in self._node_items(at) if cursor.tokens[item] in self.nodes]
        nodes = [self._node_texts(item) for item in items]
        cursor.allow(NAMED, cursor.name(token), at - 2)
        if token == "!llvm.module.flags":
            for item, node in zip(items, nodes, strict=True):
                if len(node) == 3:
                    self._settle_flag(module, node[1], node[2], self.nodes[cursor.tokens[item]])
        elif token == "!" + PAL_DOCUMENT:
            tokens = [cursor.tokens[each] for item in items[:1] for each in self._node_items(item)]
            blobs = [cursor.string_bytes(each).decode("latin-1") for each in tokens if '"' in each]
            module.metadata[PAL_DOCUMENT] = [blobs]
        elif token != "!llvm.dbg.cu":
            module.metadata[cursor.name(token)] = nodes

    def _settle_flag(self, module: Module, name: str, value: str, at: int) -> None:
        self.cursor.allow(MODULE_FLAG, name, at, value)
        name = _VERSION_FLAGS.get(name, name)
        if module.flags.setdefault(name, value) != value and name.startswith("amd"):
            raise self.cursor.error(f"the module flag {name[:80]!r} has two values", at)
        module.lines[name] = self.cursor.line_of(at)
