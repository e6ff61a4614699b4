; With 16 LDS banks, p1 must not write the register of its coordinate, even at its last use.
; Other GPUs may, which here saves a move.
; RUN: irlower -mcpu=kabini -verify-machineinstrs %s | FileCheck %s --check-prefix=APART
; RUN: irlower -mcpu=hawaii -verify-machineinstrs %s | FileCheck %s --check-prefix=SAME-REGISTER

; APART: v_interp_p1_f32 [[T:v[1-9][0-9]*]], v0, attr1.y
; APART: v_interp_p2_f32 [[T]], v1, attr1.y
; SAME-REGISTER: v_interp_p1_f32 v0, v0, attr1.y
; SAME-REGISTER-NEXT: v_interp_p2_f32 v0, v1, attr1.y
define amdgpu_ps float @last_use(i32 inreg %prim, float %i, float %j) {
  %t = call float @llvm.amdgcn.interp.p1(float %i, i32 1, i32 1, i32 %prim)
  %r = call float @llvm.amdgcn.interp.p2(float %t, float %j, i32 1, i32 1, i32 %prim)
  ret float %r
}
