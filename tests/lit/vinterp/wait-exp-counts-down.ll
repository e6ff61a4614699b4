; With four loads in flight, each interpolation waits for no more than the load that it reads, and
; no separate wait instruction is needed. -O0 keeps the order of the IR.
; RUN: irlower -mcpu=gfx1100 -O0 -verify-machineinstrs %s | FileCheck %s

; CHECK: lds_param_load [[X:v[0-9]+]], attr1.x
; CHECK: lds_param_load [[Y:v[0-9]+]], attr1.y
; CHECK: lds_param_load [[Z:v[0-9]+]], attr1.z
; CHECK: lds_param_load [[W:v[0-9]+]], attr1.w
; CHECK-NOT: expcnt
; CHECK: v_interp_p10_f32 v{{[0-9]+}}, [[X]], v0, [[X]] wait_exp:3
; CHECK-NOT: expcnt
; CHECK: v_interp_p10_f32 v{{[0-9]+}}, [[Y]], v0, [[Y]] wait_exp:2
; CHECK-NOT: expcnt
; CHECK: v_interp_p10_f32 v{{[0-9]+}}, [[Z]], v0, [[Z]] wait_exp:1
; CHECK-NOT: expcnt
; CHECK: v_interp_p10_f32 v{{[0-9]+}}, [[W]], v0, [[W]] wait_exp:0
define amdgpu_ps void @colour(i32 inreg %prim, float %i) {
  %px = call float @llvm.amdgcn.lds.param.load(i32 0, i32 1, i32 %prim)
  %py = call float @llvm.amdgcn.lds.param.load(i32 1, i32 1, i32 %prim)
  %pz = call float @llvm.amdgcn.lds.param.load(i32 2, i32 1, i32 %prim)
  %pw = call float @llvm.amdgcn.lds.param.load(i32 3, i32 1, i32 %prim)
  %x = call float @llvm.amdgcn.interp.inreg.p10(float %px, float %i, float %px)
  %y = call float @llvm.amdgcn.interp.inreg.p10(float %py, float %i, float %py)
  %z = call float @llvm.amdgcn.interp.inreg.p10(float %pz, float %i, float %pz)
  %w = call float @llvm.amdgcn.interp.inreg.p10(float %pw, float %i, float %pw)
  call void @llvm.amdgcn.exp.f32(i32 0, i32 15, float %x, float %y, float %z, float %w, i1 true, i1 true)
  ret void
}
