; `high` picks the upper half of both packed sources of p10, and of the one packed source of p2.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s
; RUN: irlower -mcpu=gfx1200 -verify-machineinstrs %s | FileCheck %s

; CHECK: {{l?}}ds_param_load [[P:v[0-9]+]], attr2.x
; CHECK-DAG: v_interp_p10_f16_f32 [[LOW:v[0-9]+]], [[P]], v0, [[P]] wait_exp:
; CHECK-DAG: v_interp_p10_f16_f32 [[HIGH:v[0-9]+]], [[P]], v0, [[P]] op_sel:[1,0,1,0] wait_exp:
; CHECK-DAG: v_interp_p2_f16_f32 v{{[0-9]+}}, [[P]], v1, [[LOW]] {{(op_sel:.0,0,0,1. )?}}wait_exp:7
; CHECK-DAG: v_interp_p2_f16_f32 v{{[0-9]+}}, [[P]], v1, [[HIGH]] op_sel:[1,0,0,{{[01]}}] wait_exp:7
; CHECK: v_mul_f16
; CHECK: ; return to shader part epilog
define amdgpu_ps half @product(i32 inreg %prim, float %i, float %j) {
  %p = call float @llvm.amdgcn.lds.param.load(i32 0, i32 2, i32 %prim)
  %low.t = call float @llvm.amdgcn.interp.inreg.p10.f16(float %p, float %i, float %p, i1 false)
  %high.t = call float @llvm.amdgcn.interp.inreg.p10.f16(float %p, float %i, float %p, i1 true)
  %low = call half @llvm.amdgcn.interp.inreg.p2.f16(float %p, float %j, float %low.t, i1 false)
  %high = call half @llvm.amdgcn.interp.inreg.p2.f16(float %p, float %j, float %high.t, i1 true)
  %r = fmul half %low, %high
  ret half %r
}
