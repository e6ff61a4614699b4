"""What irlower does with each attribute, metadata kind and feature that llc reads for a shader.

docs/attributes.md has this table with the reasons. llc ignores any other name, and so does irlower.
"""

from typing import Final

from irlower.errors import UnsupportedError

OBEYED: Final = "obeyed"
REJECTED: Final = "rejected"  # an error names it
HINT: Final = "hint"  # the code is correct whether or not it is there

# The driver starts each wave with f16 and f64 results rounded toward zero. The IR's arithmetic still rounds to nearest.
F16_ROUND_TO_ZERO: Final = "irlower-f16-round-to-zero"

# A name that ends with `*` stands for every name with that prefix.
TREATMENTS: Final = {
    "function": {
        OBEYED: (
            "target-cpu target-features denormal-fp-math denormal-fp-math-f32 amdgpu-ieee "
            "amdgpu-dx10-clamp " + F16_ROUND_TO_ZERO + " InitialPSInputAddr amdgpu-ps-wqm-outputs amdgpu-color-export "
            "amdgpu-depth-export amdgpu-flat-work-group-size amdgpu-32bit-address-high-bits "
            "amdgpu-git-ptr-high amdgpu-lds-size amdgpu-num-vgpr amdgpu-num-sgpr "
            "amdgpu-waves-per-eu amdgpu-unsafe-fp-atomics amdgpu-nsa-threshold"
        ),
        REJECTED: (
            "amdgpu-dynamic-vgpr-block-size section prefix prologue naked "
            "instrument-function-entry-inlined instrument-function-exit-inlined "
            "function-instrument xray-instruction-threshold patchable-function-entry "
            "patchable-function-prefix fentry-call"
        ),
        HINT: (
            "strictfp amdgpu-gds-size amdgpu-no-* amdgpu-max-num-workgroups amdgpu-cluster-dims "
            "amdgpu-agpr-alloc amdgpu-implicitarg-num-bytes uniform-work-group-size "
            "no-nans-fp-math no-infs-fp-math no-signed-zeros-fp-math no-trapping-math "
            "unsafe-fp-math approx-func-fp-math amdgpu-memory-bound amdgpu-wave-limiter "
            "amdgpu-sched-strategy amdgpu-post-ra-direction amdgpu-expert-scheduling-mode "
            "amdgpu-max-memory-* amdgpu-hard-clause-length-limit "
            "amdgpu-wave-priority-threshold amdgpu-sgpr-hazard-* amdgpu-unroll-threshold "
            "amdgpu-promote-alloca-* amdgpu-prealloc-sgpr-spill-vgprs "
            "amdgpu-expand-waitcnt-profiling optnone optsize minsize noinline convergent memory"
        ),
    },
    "parameter": {
        OBEYED: "inreg signext zeroext byval",
        HINT: "noalias align dereferenceable nonnull noundef range nofpclass readonly",
    },
    "metadata": {
        OBEYED: (
            "nontemporal invariant.load fpmath amdgpu.no.fine.grained.memory "
            "amdgpu.ignore.denormal.mode absolute_symbol amdgpu.pal.metadata "
            "amdgpu.pal.metadata.msgpack amdgpu.xnack amdgpu.sramecc dbg"
        ),
        HINT: (
            "amdgpu.uniform amdgpu.noclobber amdgpu.last.use amdgpu.no.remote.memory mmra range "
            "noundef noalias noalias.addrspace alias.scope tbaa prof llvm.loop"
        ),
    },
    "feature": {
        OBEYED: (
            "wavefrontsize32 wavefrontsize64 real-true16 xnack sramecc cumode enable-flat-scratch vopd delay-alu "
            "nsa-encoding"
        ),
        REJECTED: (
            "precise-memory dynamic-vgpr wavefrontsize16 max-private-element-size-8 max-private-element-size-16"
        ),
        HINT: (
            "DumpCode dumpcode promote-alloca load-store-opt si-scheduler unaligned-access-mode "
            "enable-ds128 flat-for-global enable-prt-strict-null fp32-denormals fp64-denormals "
            "fp64-fp16-denormals vgpr-spilling mad-mac-f32-insts"
        ),
    },
}
FUNCTION_ALIGNMENT: Final = 256
_REJECTED_ATTRIBUTES: Final = frozenset(TREATMENTS["function"][REJECTED].split())
_INACTIVE_VALUES: Final = ("0", "false", "xray-never", ".text")


def get_names(kind: str, treatment: str) -> list[str]:
    return TREATMENTS[kind].get(treatment, "").split()


def check_attributes(attributes: dict[str, str], gpu: str) -> None:
    """Raise `UnsupportedError` for an attribute, or a value of one, that would be dropped."""
    for name, value in attributes.items():
        if name in _REJECTED_ATTRIBUTES:
            is_supported = value in _INACTIVE_VALUES
        elif name in ("amdgpu-ieee", "amdgpu-dx10-clamp", F16_ROUND_TO_ZERO):
            is_supported = value in ("true", "false")
        elif name.startswith("denormal-fp-math"):
            # The hardware keeps the sign of a flushed input. Flushing a result is optional.
            is_supported = value.rpartition(",")[2] != "positive-zero"
        else:
            is_supported = name != "align" or parse_integers(attributes, name)[0] <= FUNCTION_ALIGNMENT
        if not is_supported:
            attribute = f'"{name}"="{value}"' if value else f'"{name}"'
            raise UnsupportedError(f"cannot compile the function attribute {attribute} for {gpu}")


def parse_integers(attributes: dict[str, str], name: str, max_count: int = 1) -> list[int]:
    """The comma-separated unsigned values of an attribute, or [0] if `attributes` lacks it."""
    text = attributes.get(name, "0")
    try:
        values = [int(field, 0) for field in text.split(",")]
    except ValueError:
        values = []
    if not 0 < len(values) <= max_count or min(values) < 0 or max(values) >> 32:
        expected = "an unsigned 32-bit integer" if max_count == 1 else "MIN or MIN,MAX"
        raise UnsupportedError(f'the attribute "{name}" must be {expected}, not "{text}"')
    return values
