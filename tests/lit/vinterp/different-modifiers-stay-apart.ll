; Interpolations that differ only in neg, op_sel or clamp are different values.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK: lds_param_load [[P:v[0-9]+]]
; CHECK-DAG: v_interp_p10_f16_f32 [[PLAIN:v[0-9]+]], [[P]], v0, [[P]] wait_exp:
; CHECK-DAG: v_interp_p10_f16_f32 [[NEG:v[0-9]+]], [[P]], -v0, [[P]] wait_exp:
; CHECK-DAG: v_interp_p10_f16_f32 [[HIGH:v[0-9]+]], [[P]], v0, [[P]] op_sel:[1,0,1,0] wait_exp:
; CHECK-DAG: v_{{[a-z0-9_]+}} [[CLAMPED:v[0-9]+]], {{.*}} clamp
; CHECK: exp mrt0 [[PLAIN]], [[NEG]], [[HIGH]], [[CLAMPED]] done
define amdgpu_ps void @four(i32 inreg %prim, float %i) {
  %p = call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %prim)
  %n = fneg float %i
  %plain = call float @llvm.amdgcn.interp.inreg.p10.f16(float %p, float %i, float %p, i1 false)
  %neg = call float @llvm.amdgcn.interp.inreg.p10.f16(float %p, float %n, float %p, i1 false)
  %high = call float @llvm.amdgcn.interp.inreg.p10.f16(float %p, float %i, float %p, i1 true)
  %again = call float @llvm.amdgcn.interp.inreg.p10.f16(float %p, float %i, float %p, i1 false)
  %above = call float @llvm.maxnum.f32(float %again, float 0.0)
  %clamped = call float @llvm.minnum.f32(float %above, float 1.0)
  call void @llvm.amdgcn.exp.f32(i32 0, i32 15, float %plain, float %neg, float %high, float %clamped, i1 true, i1 true)
  ret void
}
