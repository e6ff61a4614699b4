; A conversion covers the floor or the byte extraction before it.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK-LABEL: floor:
; CHECK: v_cvt_floor_i32_f32_e32 v0, v0
define amdgpu_ps float @floor(float %x) {
  %whole = call float @llvm.floor.f32(float %x)
  %n = fptosi float %whole to i32
  %r = bitcast i32 %n to float
  ret float %r
}

; CHECK-LABEL: byte:
; CHECK: v_cvt_f32_ubyte1_e32 v0, v0
define amdgpu_ps float @byte(i32 %x) {
  %shifted = lshr i32 %x, 8
  %byte = and i32 %shifted, 255
  %r = uitofp i32 %byte to float
  ret float %r
}
