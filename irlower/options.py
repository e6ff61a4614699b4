"""Code generation options, shared by every command that compiles."""

from typing import NamedTuple


class RuleSource(NamedTuple):
    """A rule file in memory."""

    name: str
    text: str


class Options(NamedTuple):
    mcpu: str = ""  # "" uses each function's "target-cpu", or else gfx1100
    mtriple: str = ""  # "" uses the module's triple
    mattr: str = ""  # such as "+wavefrontsize64"
    opt_level: int = 2  # 0 disables optimization; 1, 2 and 3 are equivalent
    fp_contract: str = "on"  # "fast" fuses any multiply and add; "on" obeys the IR; "off" never
    verify: bool = False  # check the machine IR after every pass
    rules: tuple[str, ...] = ()  # paths of rule files to try before the built-in rules
    disable_rules: tuple[str, ...] = ()
    isel: str = "optimal"  # or "greedy": how tiles are chosen
    rule_sources: tuple[RuleSource, ...] = ()  # rule files in memory, after `rules`
    # The remaining options apply to SPIR-V, GLSL and HLSL. LLVM IR input ignores them.
    entry_point: str = ""  # "" selects the only fragment shader, or `main` in HLSL
    spec_constants: tuple[tuple[int, str], ...] = ()  # each SpecId with its value as text
    color_formats: tuple[str, ...] = ()  # by location; the last one applies to the remaining locations
    samples: int = 1  # per pixel
    defines: tuple[str, ...] = ()  # each NAME or NAME=VALUE
    include_directories: tuple[str, ...] = ()
    # For any input.
    llc_options: tuple[str, ...] = ()  # each NAME=VALUE, such as "amdgpu-enable-vopd=false"; applied by `load`
