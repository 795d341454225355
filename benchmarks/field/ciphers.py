"""References, from the standards, for what hashlib lacks or keeps to itself.

Where an array has an axis of lanes, that is the last.
"""

import hashlib
from functools import cache, reduce
from math import isqrt
from operator import xor

import numpy as np

from benchmarks.launches.launch import Array

SHA1_START = np.array([0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476, 0xC3D2E1F0], np.uint32)
MD5_START = SHA1_START[:4]  # and MD4's
_PRIMES = [n for n in range(2, 410) if all(n % d for d in range(2, n))]
SHA512_START = np.array([isqrt(p << 128) % 2**64 for p in _PRIMES[:8]], np.uint64)
SHA256_START = (SHA512_START >> 32).astype(np.uint32)
# By the bits of a word: the rounds, then the distances of the four sigma functions.
_SHA2 = {
    32: (64, (7, 18, 3), (17, 19, 10), (2, 13, 22), (6, 11, 25)),
    64: (80, (1, 8, 7), (19, 61, 6), (28, 34, 39), (14, 18, 41)),
}


def _rotate(x: Array, left: int) -> Array:
    bits = 8 * x.itemsize
    return (x << left % bits) | (x >> -left % bits)


def _cube_root(n: int) -> int:
    root = n
    while root**3 > n:
        root = (2 * root + n // root**2) // 3
    return root


@cache
def _sha2_constants(bits: int) -> list[int]:
    return [_cube_root(p << 3 * bits) % 2**bits for p in _PRIMES]


def _times(x: Array, factor: int, polynomial: int) -> Array:
    """Bytes times a constant, in the field of this polynomial."""
    product = np.zeros_like(x)
    for bit in range(factor.bit_length()):
        product ^= x * (factor >> bit & 1)
        x = (x << 1) ^ (x >> 7) * (polynomial & 0xFF)
    return product


def _circulant(x: Array, factors: tuple[int, ...], polynomial: int) -> Array:
    """Along the second axis, each byte gets `factors[n]` times the byte `n` before it."""
    return reduce(xor, (_times(np.roll(x, n, 1), f, polynomial) for n, f in enumerate(factors)))


def md4(message: bytes) -> bytes:
    """Of at most 55 bytes."""
    block = (message + b"\x80").ljust(56, b"\0") + (8 * len(message)).to_bytes(8, "little")
    words = np.frombuffer(block, "<u4")[:, None]
    a, b, c, d = MD5_START[:, None]
    for step in range(48):
        n = step % 16
        mixed, word, constant, distances = (
            (b & c | ~b & d, n, 0, (3, 7, 11, 19)),
            (b & c | b & d | c & d, n % 4 * 4 + n // 4, isqrt(2 << 60), (3, 5, 9, 13)),
            (b ^ c ^ d, int(f"{n:04b}"[::-1], 2), isqrt(3 << 60), (3, 9, 11, 15)),
        )[step // 16]
        a, b, c, d = d, _rotate(a + mixed + words[word] + constant, distances[n % 4]), b, c
    digest: bytes = (np.concatenate([a, b, c, d]) + MD5_START).tobytes()
    return digest


def sha1_compress(state: Array, block: Array) -> Array:
    w = list(block)
    a, b, c, d, e = state
    for t in range(80):
        w.append(_rotate(w[t + 13] ^ w[t + 8] ^ w[t + 2] ^ w[t], 1))
        mixed = (b & c | ~b & d, b ^ c ^ d, b & c | b & d | c & d, b ^ c ^ d)[t // 20]
        constant = isqrt((2, 3, 5, 10)[t // 20] << 60)
        a, b, c, d, e = _rotate(a, 5) + mixed + e + w[t] + constant, a, _rotate(b, 30), c, d
    result: Array = state + np.array([a, b, c, d, e])
    return result


def sha2_compress(state: Array, block: Array) -> Array:
    """SHA-256's or SHA-512's, by the size of the words."""
    rounds, small0, small1, big0, big1 = _SHA2[8 * state.itemsize]

    def small(x: Array, distances: tuple[int, ...]) -> Array:
        return big(x, distances[:2]) ^ x >> distances[2]

    def big(x: Array, distances: tuple[int, ...]) -> Array:
        return reduce(xor, (_rotate(x, -distance) for distance in distances))

    w = list(block)
    a, b, c, d, e, f, g, h = state
    for t, constant in enumerate(_sha2_constants(8 * state.itemsize)[:rounds]):
        w.append(small(w[t + 14], small1) + w[t + 9] + small(w[t + 1], small0) + w[t])
        first = h + big(e, big1) + (e & f | ~e & g) + constant + w[t]
        second = big(a, big0) + (a & b | a & c | b & c)
        a, b, c, d, e, f, g, h = first + second, a, b, c, d + first, e, f, g
    result: Array = state + np.array([a, b, c, d, e, f, g, h])
    return result


def whirlpool(message: bytes) -> bytes:
    """Of at most 31 bytes."""
    e, r = (np.array([int(n, 16) for n in box]) for box in ("1B9CD6F3E874A250", "7CBDE49F638A2510"))
    inverse = np.argsort(e)
    high, low = e[np.arange(256) >> 4], inverse[np.arange(256) & 15]
    box = (e[high ^ r[high ^ low]] << 4 | inverse[low ^ r[high ^ low]]).astype(np.uint8)
    row, column = np.indices((8, 8))

    def mix(x: Array) -> Array:
        return _circulant(box[x][row - column, column], (1, 1, 4, 1, 8, 5, 2, 9), 0x11D)

    padded = (message + b"\x80").ljust(63, b"\0") + bytes([8 * len(message)])
    state = block = np.frombuffer(padded, np.uint8).reshape(8, 8)
    key = np.zeros_like(block)
    for constant in box[:80].reshape(10, 8):
        key = mix(key)
        key[0] ^= constant
        state = mix(state) ^ key
    return (state ^ block).tobytes()


@cache
def _aes_box() -> Array:
    every = np.arange(256, dtype=np.uint8)
    inverse = np.array([np.argmax(_times(every, n, 0x11B) == 1) for n in range(256)], np.uint8)
    return reduce(xor, (_rotate(inverse, n) for n in range(5))) ^ 0x63


def aes256(key: Array, blocks: Array) -> Array:
    """Encrypt rows of 16 bytes."""
    box, words = _aes_box(), list(key.reshape(8, 4))
    for n in range(8, 60):
        word = words[-1] if n % 4 else box[words[-1]]
        if n % 8 == 0:
            word = np.roll(word, -1) ^ np.array([1 << n // 8 - 1, 0, 0, 0], np.uint8)
        words.append(words[-8] ^ word)
    keys = np.array(words).reshape(15, 16)
    blocks = blocks ^ keys[0]
    for n in range(1, 15):
        blocks = box[blocks][:, np.arange(16) * 5 % 16]
        if n < 14:
            blocks = _circulant(blocks.reshape(-1, 4), (2, 1, 1, 3), 0x11B).reshape(-1, 16)
        blocks ^= keys[n]
    return blocks


def md5crypt_round(number: int, digest: bytes, key: bytes, salt: bytes) -> bytes:
    first, last = (key, digest) if number % 2 else (digest, key)
    return hashlib.md5(first + salt * bool(number % 3) + key * bool(number % 7) + last).digest()


def blowfish_expand(state: Array, key: Array) -> None:
    """Blowfish's key schedule, in place: `state` is the 18 subkeys and then the four S-boxes."""
    state[:18] ^= key
    lanes = np.arange(state.shape[1])
    left = right = np.zeros_like(state[0])
    for place in range(0, len(state), 2):
        for subkey in state[:16]:
            left = left ^ subkey
            a, b, c, d = (state[18 + 256 * n + (left >> 24 - 8 * n & 255), lanes] for n in range(4))
            left, right = right ^ ((a + b ^ c) + d), left
        left, right = right ^ state[17], left ^ state[16]
        state[place : place + 2] = left, right
