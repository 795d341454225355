"""The names of the image intrinsics: an instruction's words, then a dimension, then types."""

from wavesmith.ir import opcodes as op
from wavesmith.lazy import cache
from wavesmith.target.catalog import PROCESSORS
from wavesmith.target.images import DIMENSIONS, ImageOperation
from wavesmith.target.table import is_row_name
from wavesmith.typed import Final, final

PREFIX: Final = "llvm.amdgcn.image."
_NO_RESULT: Final = "nortn"
_SPELLINGS: Final = [each.spelling for each in DIMENSIONS]
_LETTERS: Final = {"offset": "w", "compare": "s"}


@final
class ImageIntrinsic:
    """Its operands are its data, a dmask unless it is atomic, the `parts` of its address, the
    resource, a sampler and `unorm` if it has one, the bits of tfe and lwe, and the cache bits."""

    def __init__(self, name: str, instruction: str, dim: int) -> None:
        has_result = not name.endswith(_NO_RESULT)
        self.name = name
        self.instruction = instruction
        self.dim = dim
        self.image = image = ImageOperation(self.instruction, PROCESSORS[-1])
        self.parts = [part for dword in image.address(DIMENSIONS[dim], False) for part in dword]
        self.is_atomic = image.action == "atomic"
        self.data_count = int(self.is_atomic or image.action == "store")
        self.data_count += self.instruction.endswith("cmpswap")
        self.first_part = self.data_count + (not self.is_atomic)
        self.resource = self.first_part + len(self.parts)
        self.effects = 0 if image.action in ("resinfo", "lod") else op.READS
        self.effects |= op.WRITES if self.data_count or not has_result else 0
        self.effects |= op.CONVERGENT if image.takes_derivatives else 0
        self._has_result = has_result and image.action != "store"

    @property
    def signature(self) -> str:
        letter = "x" if self.image.has_sampler else "k"
        address = "".join([_LETTERS.get(part, letter) for part in self.parts])
        rest = address + ("nqBWW" if self.image.has_sampler else "nWW")
        if self.is_atomic:
            return f"a:{'a' * self.data_count}{rest}"
        return f"{'?' if self._has_result else 'v'}:{'?' * self.data_count}W{rest}"


@cache
def find_image_intrinsic(name: str) -> ImageIntrinsic | None:
    words = name.removeprefix(PREFIX).split(".")
    for position, word in enumerate(words):
        if word in _SPELLINGS:
            instruction = "_".join(["image", *words[:position]]).replace("_get", "_get_")
            end = position + 1 + (words[position + 1 : position + 2] == [_NO_RESULT])
            if is_row_name(instruction) and not instruction.endswith(("_ray", "_g16")):
                base = PREFIX + ".".join(words[:end])
                return ImageIntrinsic(base, instruction, _SPELLINGS.index(word))
    return None
