; llc crashes on the other family's intrinsic. This says which GPUs have it, and what to use.
; RUN: not irlower -mcpu=gfx1100 -verify-machineinstrs %s 2>&1 | FileCheck %s

; CHECK: wrong-family.ll:8:3: error: cannot compile llvm.amdgcn.interp.p1 for gfx1100
; CHECK: gfx6 to gfx10.3
; CHECK: use llvm.amdgcn.lds.param.load
define amdgpu_ps float @old(i32 inreg %prim, float %i) {
  %r = call float @llvm.amdgcn.interp.p1(float %i, i32 0, i32 0, i32 %prim)
  ret float %r
}
