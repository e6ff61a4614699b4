; VINTERP has a neg bit for each source, but no abs bit.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK-NOT: v_xor
; CHECK: v_and_b32_e32 [[ABS:v[0-9]+]], 0x7fffffff, v0
; CHECK-NOT: v_xor
; CHECK: v_interp_p2_f32 v0, -v{{[0-9]+}}, [[ABS]], -v1 wait_exp:0
define amdgpu_ps float @signs(i32 inreg %prim, float %j, float %t) {
  %p = call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %prim)
  %minus.p = fneg float %p
  %size.j = call float @llvm.fabs.f32(float %j)
  %minus.t = fneg float %t
  %r = call float @llvm.amdgcn.interp.inreg.p2(float %minus.p, float %size.j, float %minus.t)
  ret float %r
}
