"""hashcat's hot OpenCL kernels, on random inputs: long integer code, and tables in LDS.

A fast hash has one kernel, which tries candidates against a list of digests. Some of those are
planted, and it must report just them. A slow hash spends its time in a `_loop` kernel, which
advances a state for each lane.
"""

import hashlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.corpus.opencl import to_ir
from benchmarks.field import ciphers
from benchmarks.field.cases import Case, Recipe
from benchmarks.field.filling import groups_to_fill
from benchmarks.field.hip import ir_and_peer
from benchmarks.launches.launch import Array, Launch
from benchmarks.packages import from_debian
from wavesmith.target.processors import get_target

# What hashcat 6.2.6 defines for a GPU under ROCm's OpenCL, of the macros that these kernels read.
_OPTIONS = (
    *("-O3", "-DKERNEL_STATIC", "-DXM2S(x)=#x", "-DM2S(x)=XM2S(x)", "-DVENDOR_ID=1"),
    *("-DDEVICE_TYPE=4", "-DLOCAL_MEM_TYPE=1", "-DVECT_SIZE=1", "-DHAS_VPERM=1", "-DHAS_VADD3=1"),
    "-Damd_bitalign=__builtin_amdgcn_alignbit",  # ROCm's library has this, and libclc has not
)
_PARAMETERS = (
    *("pws", "rules", "combs", "words", "tmps", "hooks", *(f"bitmap{n}" for n in range(8))),
    *("plains", "digests", "shown", "salts", "esalts", "found", *(f"extra{n}" for n in range(4))),
)
_GROUP = 256
_ROUNDS = 8
_LENGTH = 8  # of a candidate, as in hashcat's own benchmark
_PLANTED, _DIGESTS = 24, 64
_BITMAP_WORDS, _BITMAP_SHIFTS = 1 << 16, (5, 13)
# Rules in hashcat's notation, each with what it does to a word.
_RULES: dict[str, Callable[[bytes], bytes]] = {
    ":": lambda word: word,
    "r": lambda word: word[::-1],
    "u": bytes.upper,
    "c $1": lambda word: word.capitalize() + b"1",
    "$1 $2 $3": lambda word: word + b"123",
    "] ] ^x": lambda word: b"x" + word[:-2],
    "se3 $!": lambda word: word.replace(b"e", b"3") + b"!",
    "d": lambda word: word * 2,
}


class Reports(Launch):
    """The first output is a list of records, which lanes append to in any order."""

    def mismatch(self) -> str:
        for records in self.answers[0]:
            records[:] = sorted(records.tolist())
        return super().mismatch()


def _random_words(random: np.random.Generator, *shape: int, dtype: str = "u4") -> Array:
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(random.bytes(size), dtype).reshape(shape).copy()


def _letters(random: np.random.Generator, count: int, length: int) -> list[bytes]:
    """Words that all differ."""
    numbers = random.choice(26**length, count, replace=False).tolist()
    return [bytes(ord("a") + number // 26**n % 26 for n in range(length)) for number in numbers]


def _texts(texts: list[bytes], words: int, order: str = "<") -> Array:
    padded = b"".join(text.ljust(4 * words, b"\0") for text in texts)
    return np.frombuffer(padded, f"{order}u4").reshape(-1, words).astype(np.uint32)


def _candidates(texts: list[bytes], order: str = "<", end: bytes = b"") -> Array:
    """Each is a `pw_t`: 64 words, then the length."""
    records = _texts([text + end for text in texts], 65, order)
    records[:, 64] = [len(text) for text in texts]
    return records


def _arguments(lanes: int, rounds: int = _ROUNDS, **buffers: Array) -> list[Any]:
    """Every kernel has the same parameters. The last is a `kernel_param_t`."""
    loops = 0, 0, rounds, rounds  # which salt; a slow hash's first round and count; a fast one's
    fields = [_BITMAP_WORDS - 1, *_BITMAP_SHIFTS, *loops, _DIGESTS, *[0] * 6, lanes, 0]
    return [*map(buffers.get, _PARAMETERS), np.array(fields, np.uint32)]


@dataclass(frozen=True)
class Fast:
    """The optimised kernel for many digests and short candidates."""

    mode: int
    digest: Callable[[bytes], bytes]
    compared: tuple[int, int, int, int]  # which dwords of a digest
    word: str = "<u4"  # the hash's own
    start: Array | int = 0  # the kernel leaves out the last addition, that of the starting state
    end: bytes = b"\x80"
    bits_at: int | None = None  # the dword where the host puts a candidate's length
    encoding: str = "ascii"
    rules: bool = False  # candidates are words under rules, not the values of a mask
    options: tuple[str, ...] = ()

    def build(self, target: str) -> list[Case]:
        attack = 0 if self.rules else 3
        options = [f"-DATTACK_MODE={attack}", f"-DDGST_ELEM={len(self.stored(b''))}", *self.options]
        options += [f"-DDGST_R{n}={dword}" for n, dword in enumerate(self.compared)]
        file = f"m{self.mode:05}_a{attack}-optimized"
        kernel = "m04" if len(("a" * _LENGTH).encode(self.encoding)) < 16 else "m08"
        ir, peer = _compile(file, kernel, target, options)
        return [Case(ir, peer, self.launch(groups_to_fill(peer, _GROUP)))]

    def stored(self, candidate: bytes) -> Array:
        words = np.frombuffer(self.digest(candidate), self.word).astype(self.word[1:])
        dwords: Array = (words - self.start).view(np.uint32)
        return dwords

    def launch(self, groups: int) -> Launch:
        random, lanes = np.random.default_rng(1), groups * _GROUP
        if self.rules:
            texts = _letters(random, lanes, _LENGTH)
            commands = [b"".join(c.encode().ljust(4, b"\0") for c in r.split()) for r in _RULES]
            buffers = {"pws": _candidates(texts), "rules": _texts(commands, 32)}
            changes = list(_RULES.values())
        else:  # each round gives every lane another first dword
            first = 4 // len("a".encode(self.encoding))
            heads, texts = (
                [word.decode().encode(self.encoding) for word in _letters(random, *shape)]
                for shape in ((_ROUNDS, first), (lanes, _LENGTH - first))
            )
            pws = _candidates([bytes(4) + text for text in texts], self.word[0], self.end)
            if self.bits_at:
                pws[:, self.bits_at] = 8 * pws[:, 64]
            buffers = {"pws": pws, "words": _texts(heads, 1, self.word[0])}
            changes = [partial(add, head) for head in heads]

        places = [
            (lane, n % _ROUNDS) for n, lane in enumerate(random.permutation(lanes)[:_PLANTED])
        ]
        found = [changes[number](texts[lane]) for lane, number in places]
        digests = np.array([*map(self.stored, found + _letters(random, _DIGESTS - len(found), 3))])
        keys = digests[:, self.compared].T
        for n in range(8):
            bitmap = buffers[f"bitmap{n}"] = np.zeros(_BITMAP_WORDS, np.uint32)
            key = keys[n % 4]
            np.bitwise_or.at(bitmap, (key >> _BITMAP_SHIFTS[n // 4]) % _BITMAP_WORDS, 1 << key % 32)
        order = np.lexsort(keys)
        reports = np.zeros((_DIGESTS, 8), np.uint32)
        for report, (lane, number), rank in zip(reports, places, np.argsort(order), strict=False):
            report[:6] = lane, 0, number, 0, rank, rank
        answers = {"plains": reports, "shown": order < len(found), "found": np.array([len(found)])}
        buffers |= {name: np.zeros(answer.shape, np.uint32) for name, answer in answers.items()}
        arguments = _arguments(lanes, digests=digests[order], **buffers)
        return Reports(arguments, (groups,), (_GROUP,), [(buffers[n], answers[n]) for n in answers])


# The arguments, the lanes' states among them, and what those must become.
_States = tuple[list[Any], Array, Array]


@dataclass(frozen=True)
class Slow:
    file: str
    states: Callable[[np.random.Generator, int], _States]
    options: tuple[str, ...] = ()
    lds_per_lane: int = 0  # if given, a work-group has as many lanes as its LDS has room for

    def build(self, target: str) -> list[Case]:
        options = ["-DDGST_ELEM=4", *(f"-DDGST_R{n}={n}" for n in range(4)), *self.options]
        size = _GROUP
        if self.lds_per_lane:
            size = get_target(target).lds_bytes // self.lds_per_lane
            options.append(f"-DFIXED_LOCAL_SIZE={size}")
        ir, peer = _compile(self.file, "loop", target, options)
        groups = groups_to_fill(peer, size)
        arguments, states, answer = self.states(np.random.default_rng(1), groups * size)
        return [Case(ir, peer, Launch(arguments, (groups,), (size,), [(states, answer)]))]


def _pbkdf2(
    compress: Callable[[Array, Array], Array],
    dtype: str,
    words: int,  # of a digest
    room: int,  # for the last digests, and again for their sums
    blocks: int,  # of the derived key
    random: np.random.Generator,
    lanes: int,
) -> _States:
    """A state has HMAC's inner and outer states, then those two arrays."""
    rounds = _ROUNDS // 2  # each compresses twice
    states = _random_words(random, lanes, 2 * words + 2 * room, dtype=dtype)
    answer = states.T.copy()
    inner, outer, last, sums = np.split(answer, [words, 2 * words, 2 * words + room])
    bits = 8 * states.itemsize
    block = np.zeros((16, lanes), dtype)
    block[words], block[15] = 1 << bits - 1, (16 + words) * bits
    for part in (slice(n * words, (n + 1) * words) for n in range(blocks)):
        for _ in range(rounds):
            for state in (inner, outer):
                block[:words] = last[part]
                last[part] = compress(state, block)
            sums[part] ^= last[part]
    dwords = states.view(np.uint32)
    return _arguments(lanes, rounds, tmps=dwords), dwords, answer.T.copy().view(np.uint32)


def _md5crypt(random: np.random.Generator, lanes: int) -> _States:
    keys, (salt,) = _letters(random, lanes, _LENGTH), _letters(random, 1, 8)
    salts = _texts([salt], 142)
    salts[0, 128] = len(salt)
    states = _random_words(random, lanes, 4)
    digests = [state.tobytes() for state in states]
    for number in range(_ROUNDS):
        digests = [
            ciphers.md5crypt_round(number, d, k, salt) for d, k in zip(digests, keys, strict=True)
        ]
    arguments = _arguments(lanes, pws=_candidates(keys), salts=salts, tmps=states)
    return arguments, states, _texts(digests, 4)


def _keepass(random: np.random.Generator, lanes: int) -> _States:
    header, states = _random_words(random, 27), _random_words(random, lanes, 8)
    key, blocks = (words.astype(">u4").view(np.uint8) for words in (header[19:], states))
    for _ in range(_ROUNDS):
        blocks = ciphers.aes256(key, blocks.reshape(-1, 16))
    answer = np.frombuffer(blocks.tobytes(), ">u4")
    return _arguments(lanes, esalts=header, tmps=states), states, answer


def _bcrypt(random: np.random.Generator, lanes: int) -> _States:
    """One round, which is 1,042 encryptions."""
    salts, states = _random_words(random, 142), _random_words(random, lanes, 18 + 18 + 1024)
    answer = states.T.copy()
    for key in (answer[:18], np.resize(salts[:4], (18, 1))):
        ciphers.blowfish_expand(answer[18:], key)
    return _arguments(lanes, 1, salts=salts, tmps=states), states, answer.T


def _compile(file: str, kernel: str, target: str, options: list[str]) -> tuple[str, bytes]:
    folder = from_debian("hashcat-data") / "usr/share/hashcat/OpenCL"
    mode = file[1:6]
    options = [*_OPTIONS, f"-DINCLUDE_PATH={folder}", f"-DKERN_TYPE={int(mode)}", *options]
    with tempfile.TemporaryDirectory() as scratch:
        module = Path(scratch, "module.ll")
        if problem := to_ir((folder / f"{file}.cl").read_text(), target, module, options):
            raise RuntimeError(f"{file}.cl: {problem}")
        return ir_and_peer(module.read_text(), target, f"m{mode}_{kernel}")


def _hashlib(name: str) -> Callable[[bytes], bytes]:
    return lambda message: hashlib.new(name, message).digest()


_MD = partial(Fast, compared=(0, 3, 2, 1), start=ciphers.MD5_START)
_SHA = partial(Fast, word=">u4", bits_at=15)
_UNROLL = ("-D_unroll",)
_KERNELS: dict[str, Fast | Slow] = {
    "md5": _MD(0, _hashlib("md5"), bits_at=14),
    "md5_rules": _MD(0, _hashlib("md5"), rules=True),
    "ntlm": _MD(1000, ciphers.md4, bits_at=14, encoding="utf-16-le"),
    "sha1": _SHA(100, _hashlib("sha1"), (3, 4, 2, 1), start=ciphers.SHA1_START),
    "sha256": _SHA(1400, _hashlib("sha256"), (3, 7, 2, 6), start=ciphers.SHA256_START),
    "sha512": _SHA(
        1700,
        _hashlib("sha512"),
        (14, 15, 6, 7),
        word=">u8",
        start=ciphers.SHA512_START,
        options=_UNROLL,
    ),
    "sha3_256": Fast(17400, _hashlib("sha3_256"), (6, 7, 4, 5), end=b"\x06"),
    "blake2b": Fast(600, _hashlib("blake2b"), (1, 0, 3, 2), end=b""),
    "whirlpool": Fast(6100, ciphers.whirlpool, (0, 1, 2, 3), ">u4"),
    "wpa": Slow("m22000-pure", partial(_pbkdf2, ciphers.sha1_compress, "u4", 5, 10, 2)),
    "pbkdf2_sha256": Slow(
        "m10900-pure", partial(_pbkdf2, ciphers.sha2_compress, "u4", 8, 32, 1), _UNROLL
    ),
    "pbkdf2_sha512": Slow("m07100-pure", partial(_pbkdf2, ciphers.sha2_compress, "u8", 8, 16, 1)),
    "md5crypt": Slow("m00500-optimized", _md5crypt),
    "keepass": Slow("m13400-pure", _keepass),
    "bcrypt": Slow("m03200-pure", _bcrypt, lds_per_lane=4096),
}
RECIPES = [Recipe((f"hashcat/{name}",), kernel.build) for name, kernel in _KERNELS.items()]
