; Parameter 2 of interp.mov is P0. On gfx9 it cannot directly follow the write of M0.
; RUN: irlower -mcpu=gfx900 -verify-machineinstrs %s | FileCheck %s

; CHECK: s_mov_b32 m0, s0
; CHECK-NEXT: s_nop 0
; CHECK-NEXT: v_interp_mov_f32_e32 v0, p0, attr7.w
define amdgpu_ps float @flat(i32 inreg %prim) {
  %r = call float @llvm.amdgcn.interp.mov(i32 2, i32 3, i32 7, i32 %prim)
  ret float %r
}
