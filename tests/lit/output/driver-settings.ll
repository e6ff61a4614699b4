; The input masks reach the driver in .AMDGPU.config, or under amdpal as metadata. Under mesa3d the
; `inreg` arguments begin at s2.
; RUN: irlower -mtriple=amdgcn-mesa-mesa3d -verify-machineinstrs %s | FileCheck %s --check-prefix=MESA
; RUN: irlower -mtriple=amdgcn--amdpal -verify-machineinstrs %s | FileCheck %s --check-prefix=PAL

; MESA: .section .AMDGPU.config
; MESA: .long 165580
; MESA-NEXT: .long 4
; MESA-NEXT: .long 165584
; MESA-NEXT: .long 4
; MESA: v_mul_f32_e32 v0, s2, v1
; MESA: ; NumVgprs: 2
; MESA: ; FloatMode: 240
; PAL-NOT: .AMDGPU.config
; PAL: v_mul_f32_e32 v0, s0, v1
; PAL: .amdgpu_pal_metadata
; PAL: .vgpr_count: 0x2
; PAL: (SPI_PS_INPUT_ENA)': 0x4
define amdgpu_ps float @centroid(float inreg %k, <2 x float> %sample, <2 x float> %centre, <2 x float> %centroid) {
  %j = extractelement <2 x float> %centroid, i32 1
  %r = fmul float %j, %k
  ret float %r
}
