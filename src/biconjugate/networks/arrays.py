"""The processor's vectors, and arrays that are laid out to suit them."""

import numba
import numpy as np
from llvmlite import binding
from numba.core.codegen import get_host_cpu_features


def _vector_registers() -> tuple[int, int]:
    """Return the floats per register and the number of registers, by asking the code generator."""
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    triple, features = binding.get_process_triple(), numba.config.CPU_FEATURES
    if not triple.startswith("x86"):
        return 4, 32
    machine = binding.Target.from_triple(triple).create_target_machine(
        cpu=numba.config.CPU_NAME or binding.get_host_cpu_name(),
        features=get_host_cpu_features() if features is None else features,
    )
    probe = "define <16 x float> @f(<16 x float> %x) {%y = fadd <16 x float> %x, %x\n"
    assembly = machine.emit_assembly(binding.parse_assembly(probe + "ret <16 x float> %y}"))
    return (16, 32) if "zmm" in assembly else (8, 16) if "ymm" in assembly else (4, 16)


LANES, REGISTERS = _vector_registers()


def padded(width: int) -> int:
    """Round up to whole vectors."""
    return -(-width // LANES) * LANES


def zeros(*shape: int) -> np.ndarray:
    """Return float32 zeros that start on a cache line."""
    size = int(np.prod(shape))
    raw = np.zeros(size + 16, dtype=np.float32)
    start = -raw.ctypes.data % 64 // 4
    return raw[start : start + size].reshape(shape)


def row_stride(width: int) -> int:
    """Return a distance between rows that spreads a column over the sets of the cache."""
    return padded(width) + 16 * (padded(width) % 128 == 0)


def staggered(rows: int, width: int) -> np.ndarray:
    """Return zeros of whole vectors, with rows `row_stride` apart."""
    return zeros(rows, row_stride(width))[:, : padded(width)]


def like(matrix: np.ndarray) -> np.ndarray:
    """Return zeros with the shape and the strides of `matrix`."""
    return zeros(len(matrix), matrix.strides[0] // 4)[:, : matrix.shape[1]]
