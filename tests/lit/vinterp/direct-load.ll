; A direct load takes its address from M0 and counts on expcnt. Only VINTERP can wait for that by
; itself, so another user needs an instruction. gfx12 has other names for both.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s --check-prefixes=CHECK,GFX11
; RUN: irlower -mcpu=gfx1200 -verify-machineinstrs %s | FileCheck %s --check-prefixes=CHECK,GFX12

; CHECK: s_mov_b32 m0, s0
; GFX11: lds_direct_load [[V:v[0-9]+]] wait_vdst:15
; GFX11: s_waitcnt expcnt(0)
; GFX12: ds_direct_load [[V:v[0-9]+]] wait_va_vdst:15 wait_vm_vsrc:1
; GFX12: s_wait_expcnt 0x0
; CHECK: v_add_f32_e32 v0, 1.0, [[V]]
define amdgpu_ps float @direct(i32 inreg %address) {
  %v = call float @llvm.amdgcn.lds.direct.load.f32(i32 %address)
  %r = fadd float %v, 1.0
  ret float %r
}
