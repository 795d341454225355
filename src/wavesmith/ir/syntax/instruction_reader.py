"""Reading the instructions of source form.

Only the syntax is checked here, and that each operand has the type written before it. Whether
those types suit the operation is the verifier's business.
"""

from wavesmith.ir import opcodes as op
from wavesmith.ir import types
from wavesmith.ir.intrinsics import MEMORY
from wavesmith.ir.syntax.call_reader import CallReader
from wavesmith.ir.syntax.keywords import OPCODES, read_flags, read_ordering, read_predicate
from wavesmith.ir.syntax.operand_reader import OperandReader
from wavesmith.ir.types import I1, Type
from wavesmith.ir.values import Access, Block, Value, constant
from wavesmith.typed import Final, final

_TAILS: Final = frozenset(["tail", "musttail", "notail"])
_UNSUPPORTED: Final = frozenset([
    "callbr", "indirectbr", "catchswitch", "catchret", "catchpad", "cleanupret", "cleanuppad",
])  # fmt: skip


@final
class InstructionReader:
    def __init__(self, operands: OperandReader, calls: CallReader) -> None:
        self.cursor = operands.cursor
        self.types = operands.types
        self.operands = operands
        self.calls = calls
        self.invoke_end = -1  # the index of the token after the last `invoke`'s call

    def read(self, block: Block) -> Value:
        """An instruction that is dropped gives an undefined value."""
        cursor = self.cursor
        token = cursor.tokens[cursor.at]
        opcode = OPCODES.get(token, -1)
        if opcode < 0:
            return self._read_unusual(token, block)
        cursor.at += 1
        if opcode == op.CALL:
            return self.calls.read_call(self.operands, "")
        if op.has_access(opcode):
            return self._read_memory_operation(opcode)
        if op.is_terminator(opcode):
            return self._read_terminator(opcode, block)
        flags = read_flags(cursor)
        if op.is_binary(opcode):
            type = self.types.read_type()
            value = Value(opcode, type, self._read_pair(type))
        elif opcode == op.GEP:
            value = self._read_address()
        elif op.is_cast(opcode):
            source = self.operands.read_typed()
            cursor.expect("to")
            value = Value(opcode, self.types.read_type(), [source])
        elif opcode == op.ICMP or opcode == op.FCMP:
            value = self._read_comparison(opcode)
        elif opcode == op.PHI:
            phi = Value(opcode, self.types.read_data_type(), [])
            value = self.operands.read_incoming(phi, False)
        elif opcode == op.EXTRACTVALUE or opcode == op.INSERTVALUE:
            value = self._read_member_operation(opcode)
        else:
            args = self._read_list()
            value = Value(opcode, self._result_type(opcode, args), args)
        value.flags = flags
        return value

    def _read_unusual(self, token: str, block: Block) -> Value:
        cursor = self.cursor
        if token in _TAILS:
            cursor.at += 1
            cursor.expect("call")
            return self.calls.read_call(self.operands, token)
        if token.startswith("#dbg_"):
            cursor.at += 1
            cursor.skip_group()
            return Value(op.UNDEF, types.VOID, [])
        if cursor.accept("va_arg"):
            return self.calls.read_next_argument(self.operands)
        if token in ("invoke", "landingpad", "resume") or cursor.at == self.invoke_end:
            return self._read_exception_handling(block)
        if token in _UNSUPPORTED:
            raise cursor.error(f"unsupported instruction: {token}")
        if token == "}" or token.endswith(":"):
            raise cursor.error("the block before this has no terminator")
        raise cursor.expected("an instruction")

    def _read_exception_handling(self, block: Block) -> Value:
        """Nothing can unwind, so an `invoke` is a call, and then a branch that goes one way."""
        cursor = self.cursor
        token = cursor.take()
        if token == "invoke":
            call = self.calls.read_call(self.operands, "")
            if cursor.peek() != "to":
                raise cursor.expected("'to'")
            self.invoke_end = cursor.at
            return call
        if token == "landingpad":
            value = Value(op.UNDEF, self.types.read_data_type(), [])
            cursor.accept("cleanup")
            while cursor.accept("catch") or cursor.accept("filter"):
                self.operands.constants.read_typed_constant()
            return value
        if token == "resume":
            self.operands.read_typed()
            value = Value(op.UNREACHABLE, types.VOID, [])
        else:
            value = Value(op.CONDBR, types.VOID, [constant(I1, 1)])
            cursor.expect("label")
            self.operands.read_edge(block)
            cursor.expect("unwind")
            cursor.expect("label")
            self.operands.read_edge(block)
        value.flags = op.WRITES
        return value

    def _read_pair(self, type: Type) -> list[Value]:
        first = self.operands.read_operand(type)
        self.cursor.expect(",")
        return [first, self.operands.read_operand(type)]

    def _read_list(self) -> list[Value]:
        args = [self.operands.read_typed()]
        while self.cursor.another_operand():
            args.append(self.operands.read_typed())
        return args

    def _result_type(self, opcode: int, args: list[Value]) -> Type:
        if opcode == op.EXTRACTELEMENT:
            return args[0].type.scalar
        if opcode == op.SHUFFLEVECTOR and args[-1].type.kind == types.VECTOR:
            return self.types.vector_type(args[0].type.scalar, args[-1].type.count)
        return args[-1].type if opcode == op.SELECT else args[0].type

    def _read_address(self) -> Value:
        element = self.types.read_data_type()
        self.cursor.expect(",")
        args = self._read_list()
        value = Value(op.GEP, self.types.address_type(args), args)
        value.aux = element
        return value

    def _read_comparison(self, opcode: int) -> Value:
        predicate = read_predicate(self.cursor, opcode)
        type = self.types.read_type()
        result = self.types.vector_type(I1, type.count) if type.kind == types.VECTOR else I1
        value = Value(opcode, result, self._read_pair(type), predicate)
        value.aux = type
        return value

    def _read_member_operation(self, opcode: int) -> Value:
        args = [self.operands.read_typed()]
        if opcode == op.INSERTVALUE:
            self.cursor.expect(",")
            args.append(self.operands.read_typed())
        member = args[0].type
        while self.cursor.another_operand():
            if member.kind != types.ARRAY and member.kind != types.STRUCT:
                raise self.cursor.error(f"{member.text} has no members to index")
            index = self.cursor.read_bounded("the index", 0, member.count - 1)
            args.append(constant(types.I32, index))
            member = member.member(index)
        return Value(opcode, member if opcode == op.EXTRACTVALUE else args[0].type, args)

    def _read_memory_operation(self, opcode: int) -> Value:
        cursor = self.cursor
        if opcode == op.ALLOCA:
            return self._read_alloca()
        value = Value(opcode, types.VOID, [])
        access = value.access = Access(types.FLAT, 0, 1)
        value.flags = MEMORY
        if opcode == op.FENCE:
            read_ordering(cursor, access)
            return value
        atomic = not op.is_load_or_store(opcode)
        if cursor.peek() not in self.types.known:
            atomic = cursor.accept("weak" if opcode == op.CMPXCHG else "atomic") or atomic
            access.volatile = cursor.accept("volatile")
        data = self._read_memory_operands(value)
        access.space = value.args[0].type.space
        access.bits = data.bits
        if atomic:
            read_ordering(cursor, access)
            if opcode == op.CMPXCHG:
                read_ordering(cursor, access)
        elif not access.volatile and opcode == op.LOAD:
            value.flags = op.READS
            access.invariant = access.space == types.CONSTANT or access.space == types.CONSTANT_32
        elif not access.volatile:
            value.flags = op.WRITES
        if cursor.another_operand():
            cursor.expect("align")
            access.align = cursor.read_alignment()
        else:
            access.align = max(data.size, 1) if atomic else self.types.alignment(data)
        return value

    def _read_memory_operands(self, value: Value) -> Type:
        """Returns the type of the data in memory."""
        if value.op == op.LOAD:
            value.type = self.types.read_data_type()
            self.cursor.expect(",")
            value.args.append(self.operands.read_typed())
            return value.type
        if value.op == op.ATOMICRMW:
            value.symbol = self.cursor.take()
        value.args.append(self.operands.read_typed())
        self.cursor.expect(",")
        value.args.append(self.operands.read_typed())
        if value.op == op.STORE:
            value.args.reverse()
        elif value.op == op.CMPXCHG:
            self.cursor.expect(",")
            value.args.append(self.operands.read_typed())
            value.type = self.types.struct_type([value.args[1].type, I1])
        else:
            value.type = value.args[1].type
        return value.args[1].type

    def _read_alloca(self) -> Value:
        value = Value(op.ALLOCA, types.pointer(types.FLAT), [])
        value.aux = self.types.read_data_type()
        value.flags = op.READS  # so that two allocas are never taken for the same value
        align = self.types.alignment(value.aux)
        while self.cursor.another_operand():
            if self.cursor.accept("align"):
                align = self.cursor.read_alignment()
            elif self.cursor.peek() == "addrspace":
                value.type = self.types.read_address_space()
            else:
                value.args.append(self.operands.read_typed())
        value.access = Access(value.type.space, 0, align)
        return value

    def _read_target(self, block: Block) -> None:
        self.cursor.expect(",")
        self.cursor.expect("label")
        self.operands.read_edge(block)

    def _read_terminator(self, opcode: int, block: Block) -> Value:
        value = Value(opcode, types.VOID, [])
        value.flags = op.WRITES
        if opcode == op.UNREACHABLE or (opcode == op.RET and self.cursor.accept("void")):
            return value
        if opcode == op.BR and self.cursor.accept("label"):
            self.operands.read_edge(block)
            return value
        value.args.append(self.operands.read_typed())
        if opcode == op.BR:
            value.op = op.CONDBR
            self._read_target(block)
            self._read_target(block)
        elif opcode == op.SWITCH:
            self._read_target(block)
            self.cursor.expect("[")
            while not self.cursor.accept("]"):
                value.args.append(self.operands.constants.read_typed_constant())
                self._read_target(block)
        return value
