"""The memory model: cache policy bits and cache maintenance for each synchronization scope."""

from typing import Final

from irlower.target import processors
from irlower.target.subtarget import Target

# Synchronization scopes. gfx12 encodes these values in bits 4:3 of the cache policy.
SCOPE_WAVE: Final = 0
SCOPE_WORKGROUP: Final = 1
SCOPE_DEVICE: Final = 2
SCOPE_SYSTEM: Final = 3
_SCOPES: Final = {
    "singlethread": SCOPE_WAVE,
    "wavefront": SCOPE_WAVE,
    "workgroup": SCOPE_WORKGROUP,
    "agent": SCOPE_DEVICE,
}

GLC: Final = 1
SLC: Final = 2
DLC: Final = 4
VOLATILE: Final = 1 << 31  # in an intrinsic's operand; no instruction has this bit
NONTEMPORAL: Final = 1 << 30  # of a constant load, until it is known to be scalar or vector


def parse_sync_scope(syncscope: str) -> int:
    return _SCOPES.get(syncscope.removesuffix("-one-as"), SCOPE_SYSTEM)


def get_cache_policy(target: Target, scope: int, is_load: bool) -> int:
    """Return the policy bits that bypass every cache that is not coherent within `scope`."""
    if target.generation >= processors.GFX12:
        return scope << 3
    if not is_load or scope == SCOPE_WAVE:  # L0 and L1 are write-through
        return 0
    if scope == SCOPE_WORKGROUP:  # from gfx10, a workgroup may span two compute units
        return GLC if target.generation >= processors.GFX10 else 0
    return GLC | DLC if processors.GFX10 <= target.generation <= processors.GFX10_3 else GLC


def get_volatile_policy(target: Target, is_load: bool) -> int:
    """Return the system-scope policy. On gfx11 it includes dlc, which bypasses the last-level cache."""
    is_gfx11 = processors.GFX11 <= target.generation < processors.GFX12
    return get_cache_policy(target, SCOPE_SYSTEM, is_load) | (DLC if is_gfx11 else 0)


def get_nontemporal_policy(target: Target, is_load: bool) -> int:
    """The bits for data that streams through the caches. gfx12 calls this hint NT."""
    if target.generation >= processors.GFX12:
        return 1
    is_gfx11 = target.generation >= processors.GFX11
    bits = SLC if is_load and target.generation >= processors.GFX10 else GLC | SLC
    return bits | (DLC if is_gfx11 else 0)


def get_intrinsic_policy(target: Target, bits: int, operation: str) -> int:
    """Return the policy `bits` of an intrinsic that `target` can encode, plus those implied by
    `VOLATILE`. `operation` begins with `store` or `atomic` unless it is a load.
    """
    is_atomic = operation.startswith("atomic")
    supported_bits = GLC | SLC | (DLC if target.generation >= processors.GFX10 else 0)
    if target.generation >= processors.GFX12:
        # Bits 2:0 are a temporal hint. 7 is valid only for a store, and dropping a hint is safe.
        supported_bits = 0x18 if bits & 7 == 7 else 0x1F
    non_atomic_bits = GLC if target.generation >= processors.GFX12 else GLC | DLC
    if is_atomic:
        return bits & supported_bits & ~non_atomic_bits
    volatile_bits = get_volatile_policy(target, not operation.startswith("store")) if bits & VOLATILE else 0
    return bits & supported_bits | volatile_bits


def get_smem_policy(target: Target, bits: int) -> int:
    """Return the `bits` that SMEM can encode: never slc, and none before gfx8."""
    if target.generation >= processors.GFX12:
        return bits & ~4
    return bits & ~SLC if target.generation >= processors.GFX8 else 0


def get_cache_maintenance_ops(target: Target, scope: int, is_acquire: bool) -> list[str]:
    """Return the instructions that invalidate caches for an acquire, or write them back for a release."""
    if target.generation >= processors.GFX12:
        return ["global_inv"] if is_acquire else ["global_wb"] if scope == SCOPE_SYSTEM else []
    if not is_acquire:
        return []
    if target.generation >= processors.GFX10:
        return ["buffer_gl1_inv", "buffer_gl0_inv"] if scope > SCOPE_WORKGROUP else ["buffer_gl0_inv"]
    return ["buffer_wbinvl1"] if scope > SCOPE_WORKGROUP else []
