"""LLVM bitcode, from release 14 on. It is spelled as text, so one reader checks both forms."""

MAGIC = b"BC\xc0\xde"
WRAPPED = b"\xde\xc0\x17\x0b"  # a header that says where it is


def is_bitcode(data: bytes) -> bool:
    return data.startswith((MAGIC, WRAPPED))
