"""Runs expressions on the emulator, with a row of operands for each work-item."""

import numpy as np

import wavesmith

SLOT = 32  # bytes for each operand and each result
ROW = f"[3 x [{SLOT} x i8]]"
FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}


def bits_of(type):
    if type.startswith("<"):
        count, _, element = type[1:-1].split()
        return int(count) * bits_of(element)
    return FLOAT_BITS.get(type) or int(type[1:])


def compile_expressions(mcpu, types, expressions, uniform=False, attributes="", **options):
    """A kernel that stores each expression.

    Operands are %a, %b and %c. They are cut from wider loads, so the rest of their registers holds
    whatever the row has there. An expression is a type and instructions parted by ";", in which $
    makes a name its own; the last one gives the result.
    """
    lines = [f"%id = call i32 @llvm.amdgcn.{'workgroup' if uniform else 'workitem'}.id.x()"]
    for place, (name, type) in enumerate(zip("abc", types, strict=False)):
        bits = bits_of(type)
        whole = f"i{bits // 32 * 32 + 32}" if bits < 8 * SLOT else f"i{bits}"
        cut = "trunc" if bits < 8 * SLOT else "bitcast"
        lines += [
            f"%{name}.at = getelementptr {ROW}, ptr addrspace(1) %in, i32 %id, i32 {place}",
            f"%{name}.all = load {whole}, ptr addrspace(1) %{name}.at, align 16",
            f"%{name}.cut = {cut} {whole} %{name}.all to i{bits}",
            f"%{name} = bitcast i{bits} %{name}.cut to {type}",
        ]
    row_type = f"[{len(expressions)} x [{SLOT} x i8]]"
    for place, (type, text) in enumerate(expressions):
        *steps, last = text.replace("$", f"%e{place}.").split(";")
        lines += [
            *steps,
            f"%r{place} = {last}",
            f"%p{place} = getelementptr {row_type}, ptr addrspace(1) %out, i32 %id, i32 {place}",
            f"store {type} %r{place}, ptr addrspace(1) %p{place}, align 16",
        ]
    ir = (
        "define amdgpu_kernel void @test(ptr addrspace(1) noalias %out, "
        f"ptr addrspace(1) noalias readonly %in) {attributes} {{\n"
        + "\n".join(lines)
        + "\nret void\n}\n!0 = !{float 2.5}\n!1 = !{float 1.0}\n"
    )
    return wavesmith.compile(ir, mcpu=mcpu, verify=True, **options)


def evaluate(mcpu, types, expressions, rows, uniform=False, attributes="", **options):
    """The bits of each expression, for each row."""
    code = compile_expressions(mcpu, types, expressions, uniform, attributes, **options)
    results = []
    for start in range(0, len(rows), 1024):
        results += _launch(code, rows[start : start + 1024], len(expressions), uniform)
    masks = [(1 << bits_of(type)) - 1 for type, _ in expressions]
    return [[row[place] & mask for row in results] for place, mask in enumerate(masks)]


def _launch(code, rows, count, uniform):
    padded = [[*row, 0, 0][:3] for row in rows]
    data = b"".join((n % 2 ** (8 * SLOT)).to_bytes(SLOT, "little") for row in padded for n in row)
    inputs = np.frombuffer(data + bytes(SLOT), np.uint8).copy()
    outputs = np.zeros((len(rows), count, SLOT), np.uint8)
    local = 1 if uniform else len(rows)
    wavesmith.run(code, "test", [outputs, inputs], global_size=(len(rows),), local_size=(local,))
    return [[int.from_bytes(slot.tobytes(), "little") for slot in row] for row in outputs]


def signed(number, bits):
    number %= 1 << bits
    return number - (number >> (bits - 1) << bits)


def integer_rows(random, bits, count):
    """Edge values and numbers of every length, with noise above their bits."""

    def one():
        power = 1 << random.randrange(bits + 1)
        edges = [0, 1, 2, -1, -2, 1 << (bits - 1), (1 << (bits - 1)) - 1, power, power - 1, -power]
        some = [random.randrange(power), -random.randrange(power), random.getrandbits(bits)]
        number = random.choice(random.choice([edges, some, some]))
        return number % (1 << bits) | random.getrandbits(32) << bits

    return [[one(), one(), one()] for _ in range(count)]


def check_integers(mcpu, bits, cases, rows, uniform=False):
    """A case is a result type, an expression, and its meaning; None where that is poison."""
    type = f"i{bits}"
    expressions = [(kind.replace("T", type), text.replace("T", type)) for kind, text, _ in cases]
    columns = evaluate(mcpu, [type] * 3, expressions, rows, uniform)
    for (kind, text), (_, _, meaning), column in zip(expressions, cases, columns, strict=True):
        compared = 0
        for row, got in zip(rows, column, strict=True):
            operands = [number % (1 << bits) for number in row]
            wanted = meaning(*operands)
            if wanted is not None:
                compared += 1
                assert got == wanted % (1 << bits_of(kind)), (text, [hex(n) for n in operands])
        assert compared, text
