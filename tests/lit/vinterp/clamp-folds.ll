; Limiting the result to [0, 1] is the instruction's clamp bit, for f32 and for f16.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK-LABEL: single:
; CHECK: v_interp_p2_f32 v0, v{{[0-9]+}}, v0, v1 clamp wait_exp:0
; CHECK-NOT: v_{{m(ax|in|ed)}}
; CHECK-LABEL: narrow:
; CHECK: v_interp_p2_rtz_f16_f32 v0, v{{[0-9]+}}, v0, v1 clamp op_sel:[1,0,0,0] wait_exp:0
; CHECK-NOT: v_{{m(ax|in|ed)}}
define amdgpu_ps float @single(i32 inreg %prim, float %j, float %t) {
  %p = call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %prim)
  %v = call float @llvm.amdgcn.interp.inreg.p2(float %p, float %j, float %t)
  %above = call float @llvm.maxnum.f32(float %v, float 0.0)
  %r = call float @llvm.minnum.f32(float %above, float 1.0)
  ret float %r
}

define amdgpu_ps half @narrow(i32 inreg %prim, float %j, float %t) {
  %p = call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %prim)
  %v = call half @llvm.amdgcn.interp.p2.rtz.f16(float %p, float %j, float %t, i1 true)
  %above = call half @llvm.maxnum.f16(half %v, half 0.0)
  %r = call half @llvm.minnum.f16(half %above, half 1.0)
  ret half %r
}
