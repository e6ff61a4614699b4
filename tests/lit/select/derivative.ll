; A derivative is computed with the helper lanes on, and one of its two DPP moves folds into the
; subtraction. The export comes after EXEC is exact again.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK: s_mov_b32 [[LIVE:s[0-9]+]], exec_lo
; CHECK-NEXT: s_wqm_b32 exec_lo, exec_lo
; CHECK: v_mov_b32_dpp [[ONE:v[0-9]+]], v0 quad_perm:
; CHECK: v_sub{{(rev)?}}_f32_dpp [[D:v[0-9]+]], v0, [[ONE]] quad_perm:
; CHECK: s_{{mov_b32 exec_lo|and_b32 exec_lo, exec_lo}}, [[LIVE]]
; CHECK: exp mrt0 [[D]],
define amdgpu_ps void @ddx(i32 %bits) {
  %left.bits = call i32 @llvm.amdgcn.update.dpp.i32(i32 poison, i32 %bits, i32 160, i32 15, i32 15, i1 true)
  %right.bits = call i32 @llvm.amdgcn.update.dpp.i32(i32 poison, i32 %bits, i32 245, i32 15, i32 15, i1 true)
  %left = bitcast i32 %left.bits to float
  %right = bitcast i32 %right.bits to float
  %step = fsub float %right, %left
  %d = call float @llvm.amdgcn.wqm.f32(float %step)
  call void @llvm.amdgcn.exp.f32(i32 0, i32 1, float %d, float poison, float poison, float poison, i1 true, i1 true)
  ret void
}
