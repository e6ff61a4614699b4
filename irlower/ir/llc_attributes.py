"""Applies llc's code generation options as function attributes, which the compiler and the simulator both read."""

from typing import Final

from irlower.ir import module as ir, types
from irlower.ir.module import Function, Module

_DENORMAL_MODES: Final = ("ieee", "preserve-sign", "positive-zero", "dynamic")
# Each option's type, or its choices.
OPTION_VALUES: Final[dict[str, type | tuple[str, ...]]] = {
    "amdgpu-enable-delay-alu": bool,
    "amdgpu-enable-vopd": bool,
    "amdgpu-nsa-threshold": int,
    "denormal-fp-math": _DENORMAL_MODES,
    "denormal-fp-math-f32": _DENORMAL_MODES,
    "enable-no-nans-fp-math": bool,
    "enable-no-infs-fp-math": bool,
    "enable-no-signed-zeros-fp-math": bool,
    "enable-no-trapping-fp-math": bool,
    "enable-approx-func-fp-math": bool,
    "enable-unsafe-fp-math": bool,
}
FLAGS_BY_ATTRIBUTE: Final = {
    "no-nans-fp-math": ir.NNAN,
    "no-infs-fp-math": ir.NINF,
    "no-signed-zeros-fp-math": ir.NSZ,
    "approx-func-fp-math": ir.AFN,
    "unsafe-fp-math": ir.FAST & ~ir.NNAN & ~ir.NINF,
}


def apply_llc_options(module: Module, llc_options: tuple[str, ...]) -> None:
    """Apply each `NAME=VALUE` of `llc_options`. As in llc, a function's own float attributes take precedence."""
    for name, value in dict(option.split("=") for option in llc_options).items():
        for function in module.functions:
            attributes = function.attributes
            if name.startswith("amdgpu-enable-"):
                switch = (",+" if value == "true" else ",-") + name.removeprefix("amdgpu-enable-")
                attributes["target-features"] = attributes.get("target-features", "") + switch
            elif name == "amdgpu-nsa-threshold":
                attributes[name] = value
            else:
                attribute = name.removeprefix("enable-").replace("trapping-fp", "trapping")
                if attributes.setdefault(attribute, value) == "true":
                    _add_fast_math_flags(function, FLAGS_BY_ATTRIBUTE.get(attribute, 0))


def _add_fast_math_flags(function: Function, flags: int) -> None:
    """Add `flags` to the float arithmetic of `function`, since rules test the flags of an instruction."""
    for block in function.blocks:
        for value in block.values:
            if value.op in ("fadd", "fsub", "fmul", "fdiv", "fneg") or (
                value.op.startswith("llvm.")
                and value.type.scalar_type.kind == types.FLOAT
                and ".amdgcn." not in value.op
            ):
                value.flags |= flags
