; M0 is scalar, so a primitive mask that arrives in a VGPR is read from the first lane.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK: v_readfirstlane_b32 [[MASK:s[0-9]+]], v0
; CHECK: s_mov_b32 m0, [[MASK]]
; CHECK: lds_param_load
define amdgpu_ps float @from_a_lane(i32 %prim, float %i) {
  %p = call float @llvm.amdgcn.lds.param.load(i32 0, i32 0, i32 %prim)
  %r = call float @llvm.amdgcn.interp.inreg.p10(float %p, float %i, float %p)
  ret float %r
}
