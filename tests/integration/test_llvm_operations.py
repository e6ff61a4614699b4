"""Check LLVM's code for operations that occur in neither the corpus nor the random shaders."""

# ruff: noqa: E501

import pytest
from sim_tools import get_shared_reference, load_pixel_shader

from irlower.options import Options
from irlower.sim import Verdict, check_source
from irlower.sim.emulator.hazard_names import LLVM_22_HAZARDS

PARAMETERS = (
    "<8 x i32> inreg %image, <4 x i32> inreg %d, ptr addrspace(1) inreg %g, i32 inreg %u,"
    " float %a, float %b, float %c, i32 %m, i32 %n, ptr addrspace(1) %p"
)
LANE_OFFSET = "%l = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0) | %o = shl i32 %l, 4"
# Each body defines either the float %r or the i32 %x.
BODIES = [
    "%s = fadd fast float %a, 1.5 | %t = fadd fast float %s, 0.25 | %q = fdiv fast float %t, "
    "%b | %r = fmul fast float %q, 3.0",
    "%s = call contract afn float @llvm.sqrt(float %a) | %r = fdiv contract afn float 1.0, %s",
    "%r = fdiv float %a, %b, !fpmath !{float 2.5}",
    "%r = fdiv float 1.0, %b, !fpmath !{float 1.0}",
    "%r = call float @llvm.sqrt(float %a), !fpmath !{float 2.0}",
    "%r = call float @llvm.exp10(float %a)",
    "%r = call float @llvm.powi(float %a, i32 5)",
    "%r = call float @llvm.nearbyint(float %a)",
    "%r = call float @llvm.amdgcn.fdiv.fast(float %a, float %b)",
    "%r = call float @llvm.amdgcn.fma.legacy(float %a, float %b, float %c)",
    "%r = call float @llvm.amdgcn.rsq.clamp(float 4.0)",
    "%r = call float @llvm.amdgcn.rcp(float 3.0)",
    "%r = call float @llvm.amdgcn.div.fixup(float %a, float %b, float %c)",
    "%s = call { float, i1 } @llvm.amdgcn.div.scale(float %a, float %b, i1 true) | %t = "
    "extractvalue { float, i1 } %s, 0 | %f = extractvalue { float, i1 } %s, 1 | %r = call float @llvm.amdgcn.div.fmas(float %t, float %b, float %c, i1 %f)",
    "%v = bitcast float %a to <2 x half> | %w = bitcast float %b to <2 x half> | %r = call "
    "float @llvm.amdgcn.fdot2(<2 x half> %v, <2 x half> %w, float %c, i1 false)",
    "%v = insertelement <2 x float> splat (float 0.25), float %a, i32 0 | %r = call float "
    "@llvm.vector.reduce.fadd(float %b, <2 x float> %v)",
    "%w = fpext float %a to double | %q = fdiv afn double 1.0, %w | %r = fptrunc double %q "
    "to float",
    "%x = call i32 @llvm.lround(float %a)",
    "%x = call i32 @llvm.amdgcn.frexp.exp(float %a)",
    "%t = call i1 @llvm.amdgcn.class(float %a, i32 %m) | %x = zext i1 %t to i32",
    "%x = call i32 @llvm.amdgcn.sudot4(i1 true, i32 %m, i1 false, i32 %n, i32 %u, i1 true)",
    "%x = call i32 @llvm.amdgcn.cvt.pk.u8.f32(float %a, i32 %m, i32 %n)",
    "%k = and i32 %n, 31 | %x = call i32 @llvm.sshl.sat(i32 %m, i32 %k)",
    "%w = sext i32 %m to i128 | %y = zext i32 %n to i128 | %z = shl i128 %y, 60 | %q = mul "
    "i128 %w, %z | %h = lshr i128 %q, 80 | %x = trunc i128 %h to i32",
    "%x = call i32 @llvm.amdgcn.wavefrontsize()",
    "%x = call i32 @llvm.amdgcn.s.quadmask(i32 %u)",
    "%x = call i32 @llvm.amdgcn.ds.permute(i32 %m, i32 %n)",
    "%x = call i32 @llvm.amdgcn.ds.swizzle(i32 %m, i32 49184)",
    "%x = call i32 @llvm.amdgcn.writelane(i32 %u, i32 3, i32 %m)",
    "%x = call i32 @llvm.amdgcn.fcmp(float %a, float %b, i32 11)",
    "%w = sext i32 %m to i64 | %y = call i64 @llvm.amdgcn.readfirstlane(i64 %w) | %h = lshr "
    "i64 %y, 9 | %x = trunc i64 %h to i32",
    "call void @llvm.amdgcn.s.sendmsg(i32 9, i32 %u) | %x = add i32 %m, 1",
    "%s = load { i8, float, [2 x i16] }, ptr addrspace(1) %p | %r = extractvalue { i8, "
    "float, [2 x i16] } %s, 1",
    "%q = getelementptr { i8, [4 x float] }, ptr addrspace(1) %g, i32 %m, i32 1, i32 2 | %r "
    "= load float, ptr addrspace(1) %q",
    "%t = trunc i32 %m to i1 | store i1 %t, ptr addrspace(1) %p | %v = load volatile i1, ptr "
    "addrspace(1) %p | %x = sext i1 %v to i32",
    "%q = getelementptr i8, ptr addrspace(1) %p, i32 2 | call void @llvm.memmove(ptr "
    "addrspace(1) %q, ptr addrspace(1) %p, i32 7, i1 false) | %x = add i32 %m, 1",
    "%k = and i32 %m, 7 | call void @llvm.memset(ptr addrspace(1) %p, i8 5, i32 %k, i1 "
    "false) | %x = add i32 %m, 1",
    "%r = atomicrmw fadd ptr addrspace(1) %p, float %a monotonic",
    "%s = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc(ptr addrspace(1) %g, i16 4, "
    "i64 64, i32 %u) | %r = call float @llvm.amdgcn.raw.ptr.buffer.load(ptr addrspace(8) %s, i32 %m, i32 0, i32 0)",
    "%s = call ptr addrspace(7) @llvm.amdgcn.make.buffer.rsrc(ptr addrspace(1) %g, i16 0, "
    "i64 64, i32 %u) | %q = getelementptr float, ptr addrspace(7) %s, i32 %m | %r = load float, ptr addrspace(7) %q",
    f"{LANE_OFFSET} | %q = inttoptr i32 %o to ptr addrspace(3) | store i32 %m, ptr "
    "addrspace(3) %q | fence seq_cst | call void @llvm.amdgcn.s.barrier() | fence seq_cst | %y = xor i32 %o, 16 | %z = inttoptr i32 %y to ptr addrspace(3) | %x = load i32, ptr addrspace(3) %z",
    "%s = call { float, i32 } @llvm.amdgcn.image.load.1d(i32 1, i32 %m, <8 x i32> %image, "
    "i32 1, i32 0) | %x = extractvalue { float, i32 } %s, 1",
]  # fmt: skip


@pytest.mark.parametrize("body", BODIES, ids=[str(index) for index in range(len(BODIES))])
def test_llvm_output_passes_check(body):
    source = load_pixel_shader(PARAMETERS, body + " | %r = bitcast i32 %x to float" * ("%x =" in body))
    report = check_source(
        source,
        Options(),
        get_shared_reference().compile(source, Options()),
        trials=40,
        ignored_hazards=LLVM_22_HAZARDS,
    )
    assert report.verdict is Verdict.PASS, report.message
