"""Lines of assembly drawn without our tables: what llvm-mc-22 reads in random bytes.

Bytes that it can read are kept, a few for each mnemonic, and have bits flipped for the next round.
Each line then comes again with one word changed, which mostly makes it an error.
"""

import re
import subprocess
from random import Random

_SEPARATOR = "[0x77,0x77,0x80,0xbf]"  # s_nop 0x7777
_CHUNK = 4000
_ROUNDS = 5
_BITS = 160


def _disassemble(target: str, codes: list[int]) -> list[str]:
    """The first instruction in each, or "". Bytes that crash the disassembler are left out."""
    rows = [
        f"[0x{code.to_bytes(_BITS // 8, 'little').hex(',').replace(',', ',0x')}]" for code in codes
    ]
    text = "".join(f"{row}\n{_SEPARATOR}\n" for row in rows)
    command = ["llvm-mc-22", "-triple=amdgcn", f"-mcpu={target}", "-disassemble"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    parts = done.stdout.split("s_nop 0x7777\n")[:-1]
    if len(parts) == len(codes):
        return [part.strip().partition("\n")[0].strip() for part in parts]
    if len(codes) < 200:
        return [""] * len(codes)
    half = len(codes) // 2
    return _disassemble(target, codes[:half]) + _disassemble(target, codes[half:])


def _sparse(random: Random, bits: int, thinning: int) -> int:
    value = random.getrandbits(bits)
    for _ in range(thinning):
        value &= random.getrandbits(bits)
    return value


def _seed(random: Random) -> int:
    """A first dword with any opcode, and then few bits, or those that make sources VGPRs."""
    code = (
        random.getrandbits(18) << 14 | 3 << 30 if random.random() < 0.8 else random.getrandbits(32)
    )
    code |= _sparse(random, _BITS, random.randint(2, 6))
    return code | random.choice(
        [0, 0, 1 << 8, 1 << 22, 1 << 40 | 1 << 49, 1 << 40 | 1 << 49 | 1 << 58]
    )


def _changed(line: str, words: list[str], random: Random) -> str:
    parts = line.split(" ")
    at = random.randrange(1, len(parts) + 1)
    comma = "," * (at < len(parts) and parts[at].endswith(","))
    way = random.randrange(3)
    parts[at : at + (way < 2)] = [random.choice(words) + comma] * (way > 0)
    return " ".join(parts)


def _without_half_refusals(target: str, lines: list[str]) -> list[str]:
    """For two modifiers, the assembler reports an error and prints the line as well."""
    command = ["llvm-mc-22", "-triple=amdgcn", f"-mcpu={target}"]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    found = re.findall(r":(\d+):\d+: error: (?:nv|scale_offset) is not supported", done.stderr)
    left_out = set(map(int, found))
    return [line for number, line in enumerate(lines, 1) if number not in left_out]


def drawn_lines(target: str, pattern: str, each: int) -> list[str]:
    """About `each` lines for every mnemonic that matches `pattern`, and as many changed ones."""
    random = Random(target)
    found: dict[str, dict[str, int]] = {}
    codes = [_seed(random) for _ in range(2000 * each)]
    for _ in range(_ROUNDS):
        for start in range(0, len(codes), _CHUNK):
            chunk = codes[start : start + _CHUNK]
            for code, line in zip(chunk, _disassemble(target, chunk), strict=True):
                if re.match(pattern, line) and "invalid" not in line.lower():
                    found.setdefault(line.split()[0], {})[" ".join(line.split())] = code
        kept = [random.choices(list(lines.values()), k=each) for lines in found.values()]
        codes = [
            code ^ _sparse(random, _BITS, random.randint(3, 5)) for some in kept for code in some
        ]
    lines = [
        line for some in found.values() for line in random.sample(list(some), min(each, len(some)))
    ]
    words = sorted({word.strip(",") for line in lines for word in line.split()[1:]})
    modifiers = [word for word in words if not re.match(r"[-|\[]*([vsa][\[\d]|\d|ttmp)", word)]
    lines += [_changed(line, random.choice([words, modifiers]), random) for line in lines]
    return _without_half_refusals(target, lines)
