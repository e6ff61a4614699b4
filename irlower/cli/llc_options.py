"""llc's options beyond the target options. docs/llvm.md has the same two tables."""

from typing import Any, Final

import click

from irlower.ir.llc_attributes import OPTION_VALUES

# These configure a pass that irlower lacks, or only print diagnostics. The code is correct without them.
# A name that ends with `*` stands for every name with that prefix.
INTERNAL_SWITCHES: Final = """
    new-reg-bank-select regbankselect-fast regbankselect-greedy amdgpu-global-isel-* fast-isel
    simplifycfg-* structurizecfg-* amdgpu-codegenprepare-* amdgpu-late-codegenprepare-* disable-cgp-* combiner-*
    amdgpu-atomic-optimizer-strategy amdgpu-atomic-optimizations amdgpu-scalarize-global-loads amdgpu-scalar-ir-passes
    amdgpu-load-store-vectorizer amdgpu-sroa disable-promote-alloca-* amdgpu-promote-alloca-* amdgpu-early-ifcvt
    amdgpu-use-divergent-register-indexing amdgpu-vgpr-index-mode amdgpu-sdwa-peephole amdgpu-dpp-combine
    amdgpu-opt-vgpr-liverange amdgpu-opt-exec-mask-pre-ra amdgpu-enable-rewrite-partial-reg-uses amdgpu-dce-in-ra
    amdgpu-reassign-regs early-live-intervals amdgpu-set-wave-priority amdgpu-skip-threshold disable-block-placement
    misched enable-misched enable-post-misched post-RA-scheduler pre-RA-sched amdgpu-sched-strategy
    verify-misched verify-coalescing verify-regalloc verify-dom-info asm-verbose simplify-mir dag-dump-verbose
""".split()


def is_internal_switch(argument: str) -> bool:
    name = argument.lstrip("-").partition("=")[0]
    return any(name.startswith(entry[:-1]) if entry[-1] == "*" else name == entry for entry in INTERNAL_SWITCHES)


def parse_code_option(argument: str, next_argument: str | None) -> tuple[str, bool] | None:
    """Parse one of OPTION_VALUES into `NAME=VALUE`, and whether VALUE is `next_argument`. Return None for another."""
    name, equals, value = argument.lstrip("-").partition("=")
    value_type = OPTION_VALUES.get(name)
    if value_type is None:
        return None
    takes_next = not equals and value_type is not bool
    value = (next_argument or "") if takes_next else value if equals else "true"
    converter: click.ParamType[Any] = (
        click.Choice(value_type)
        if isinstance(value_type, tuple)
        else click.BOOL
        if value_type is bool
        else click.IntRange(0, 99)
    )
    try:
        return f"{name}={str(converter.convert(value, None, None)).lower()}", takes_next
    except click.BadParameter as error:
        raise click.BadParameter(error.message, param_hint=f"'-{name}'") from None
