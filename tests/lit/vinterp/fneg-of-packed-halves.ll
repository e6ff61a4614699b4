; An f32 fneg flips bit 31, the sign of the high half. It folds into a read of that half, and a
; read of the low half drops it. llc negates the low half too, which changes the value.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK-LABEL: high:
; CHECK: v_interp_p10_f16_f32 v0, -[[P:v[0-9]+]], v0, [[P]] op_sel:[1,0,1,0]
; CHECK-LABEL: low:
; CHECK-NOT: v_xor
; CHECK: v_interp_p10_f16_f32 v0, [[Q:v[0-9]+]], v0, [[Q]] wait_exp:
define amdgpu_ps float @high(i32 inreg %prim, float %i) {
  %p = call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %prim)
  %n = fneg float %p
  %r = call float @llvm.amdgcn.interp.inreg.p10.f16(float %n, float %i, float %p, i1 true)
  ret float %r
}

define amdgpu_ps float @low(i32 inreg %prim, float %i) {
  %p = call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %prim)
  %n = fneg float %p
  %r = call float @llvm.amdgcn.interp.inreg.p10.f16(float %n, float %i, float %p, i1 false)
  ret float %r
}
