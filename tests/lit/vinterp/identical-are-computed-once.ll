; The same interpolation of the same parameter, written twice, is one load and one instruction.
; RUN: irlower -mcpu=gfx1100 -verify-machineinstrs %s | FileCheck %s

; CHECK: lds_param_load
; CHECK-NOT: lds_param_load
; CHECK: v_interp_p10_f32 [[R:v[0-9]+]],
; CHECK-NOT: {{lds_param_load|v_interp}}
; CHECK: exp mrt0 [[R]], [[R]], off, off done
define amdgpu_ps void @twice(i32 inreg %prim, float %i) {
  %p = call float @llvm.amdgcn.lds.param.load(i32 1, i32 1, i32 %prim)
  %q = call float @llvm.amdgcn.lds.param.load(i32 1, i32 1, i32 %prim)
  %m = fneg float %i
  %n = fneg float %i
  %x = call float @llvm.amdgcn.interp.inreg.p10(float %p, float %m, float %p)
  %y = call float @llvm.amdgcn.interp.inreg.p10(float %q, float %n, float %q)
  call void @llvm.amdgcn.exp.f32(i32 0, i32 3, float %x, float %y, float poison, float poison, i1 true, i1 true)
  ret void
}
