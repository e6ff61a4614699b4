"""The names by which messages and `--ignore-hazard` refer to the hardware's rules.

Users put these names in scripts, so they never change.
"""

from collections.abc import Iterable

from irlower.errors import OptionError, format_suggestion

# The key is `Violation.rule`.
HAZARD_NAMES = {
    # gfx6 to gfx9
    "16 LDS banks": "interp-p1ll-16-banks",
    "late kill": "interp-overwrites-coordinate",
    "descriptor write": "salu-write-then-smem-descriptor",
    "EXEC write, then DPP": "exec-write-then-dpp",
    "lane select": "sgpr-write-then-lane-select",
    "M0 write": "m0-write-then-read",
    "M0 write, then message": "m0-write-then-sendmsg",
    "s_setreg": "setreg-then-access",
    "SGPR write, then SMEM": "sgpr-write-then-smem",
    "SGPR write, then VMEM": "sgpr-write-then-vmem",
    "soft clause": "soft-clause",
    "v_div_fmas": "vcc-write-then-div-fmas",
    "v_interp, then lane read": "interp-then-readlane",
    "VCCZ": "smem-corrupts-vccz",
    "VGPR write, then DPP": "vgpr-write-then-dpp",
    "wide store": "wide-store-data-overwrite",
    # gfx10
    "branch offset 0x3f": "branch-offset-3f",
    "DS and VMEM across a branch": "lds-branch-vmem",
    "EXEC read, then v_cmpx": "exec-read-then-cmpx",
    "EXEC write, then NSA": "exec-write-then-nsa",
    "export with empty EXEC": "export-empty-exec",
    "float atomic, then s_denorm_mode": "float-atomic-then-denorm-mode",
    "instruction prefetch": "instruction-prefetch",
    "misaligned LDS access": "lds-misaligned",
    "NSA in a clause": "nsa-in-clause",
    "NSA, then buffer": "nsa-then-buffer",
    "SMEM, then VALU write": "smem-then-sgpr-write",
    "v_cmpx, then permlane": "cmpx-then-permlane",
    "v_writelane, then NSA": "writelane-then-nsa",
    "VMEM, then EXEC write": "vmem-then-exec-write",
    "VMEM, then SGPR write": "vmem-then-sgpr-write",
    "wave64 SGPR overlap": "wave64-sgpr-overlap",
    # gfx11 and gfx12
    "64-bit mad": "mad-64-overlap",
    "export priority": "export-priority",
    "LDSDIR after VALU": "ldsdir-after-valu",
    "LDSDIR after VMEM": "ldsdir-after-vmem",
    "mask write": "valu-mask-write",
    "partial forwarding": "partial-forwarding",
    "permlane64 in wave32": "permlane64-wave32",
    "point sample order": "point-sample-order",
    "scratch store, then VGPR release": "dealloc-with-scratch-store",
    "SGPR rewrite": "sgpr-rewrite",
    "TRANS at return": "trans-at-return",
    "TRANS use": "trans-use",
    "VGPR release": "dealloc-without-nop",
    "VINTERP forwarding": "vinterp-forwarding",
    "VOPD bank conflict": "vopd-bank-conflict",
    "VOPD operands": "vopd-operands",
    "VOPD source overwrite": "vopd-x-overwrites-y-source",
    "VOPD source parity": "vopd-source-parity",
    # Operands, addresses and memory order
    "cache invalidation order": "cache-invalidate-order",
    "DPP op_sel": "dpp-op-sel",
    "missing cache invalidation": "acquire-without-invalidate",
    "negative scalar offset": "scalar-load-negative-offset",
    "negative scratch base": "scratch-negative-base",
    "packed inline constant": "packed-inline-constants",
    "reversed DPP": "dpp-reversed-operands",
    "scalar load with empty EXEC": "scalar-load-empty-exec",
    "scalar load, then store": "scalar-load-then-store",
    "scalar offset overflow": "scalar-buffer-offset-wrap",
    "unaligned scalar address part": "scalar-load-unaligned-parts",
    # Register settings
    "d16 VGPR count": "d16-vgpr-count",
    "float mode": "float-mode",
    "LDS size": "lds-size",
    "SGPR count": "sgpr-count",
    "VGPR count": "vgpr-count",
}
# LLVM 22 pairs instructions without regard to these, in most shaders of any size.
LLVM_22_HAZARDS = ("vopd-source-parity", "vopd-x-overwrites-y-source")


def find_rules(names: Iterable[str]) -> frozenset[str]:
    """The `Violation.rule` of each hazard name. Raises `OptionError` for an unknown name."""
    rules = {name: rule for rule, name in HAZARD_NAMES.items()}
    selected = set()
    for name in names:
        if name not in rules:
            raise OptionError(
                f"unknown hazard '{name}'{format_suggestion(name, rules)}",
                notes=[f"the hazards are: {', '.join(sorted(rules))}"],
            )
        selected.add(rules[name])
    return frozenset(selected)
