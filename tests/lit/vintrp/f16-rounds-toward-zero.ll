; The f16 forms run rounding toward zero, and the epilog gets the usual mode back.
; RUN: irlower -mcpu=gfx900 -verify-machineinstrs %s | FileCheck %s --check-prefixes=CHECK,GFX9
; RUN: irlower -mcpu=gfx1030 -verify-machineinstrs %s | FileCheck %s --check-prefixes=CHECK,GFX10

; GFX9: s_setreg_imm32_b32 hwreg(HW_REG_MODE, 2, 2), 3
; GFX10: s_round_mode 0xc
; CHECK: v_interp_p1ll_f16 [[T:v[0-9]+]], v0, attr4.x high
; CHECK-NEXT: v_interp_p2_f16 v0, v1, attr4.x, [[T]] high
; GFX9-NEXT: s_setreg_imm32_b32 hwreg(HW_REG_MODE, 2, 2), 0
; GFX10-NEXT: s_round_mode 0x0
; CHECK: ; return to shader part epilog
define amdgpu_ps half @narrow(i32 inreg %prim, float %i, float %j) {
  %t = call float @llvm.amdgcn.interp.p1.f16(float %i, i32 0, i32 4, i1 true, i32 %prim)
  %r = call half @llvm.amdgcn.interp.p2.f16(float %t, float %j, i32 0, i32 4, i1 true, i32 %prim)
  ret half %r
}
