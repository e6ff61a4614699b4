; If only helper lanes take a branch with a done export, it is issued with no lane active, before the real one.
; GPU: gfx1100
define amdgpu_ps void @main(<8 x i32> inreg %image, <4 x i32> inreg %sampler, float %x) {
entry:
  %is_low = fcmp olt float %x, 0.5
  br i1 %is_low, label %low, label %high
low:
  %a = call float @llvm.amdgcn.image.sample.1d.f32.f32(i32 1, float %x, <8 x i32> %image, <4 x i32> %sampler, i1 false, i32 0, i32 0)
  call void @llvm.amdgcn.exp.f32(i32 0, i32 1, float %a, float poison, float poison, float poison, i1 true, i1 true)
  ret void
high:
  %b = call float @llvm.amdgcn.image.sample.1d.f32.f32(i32 2, float %x, <8 x i32> %image, <4 x i32> %sampler, i1 false, i32 0, i32 0)
  call void @llvm.amdgcn.exp.f32(i32 0, i32 1, float %b, float poison, float poison, float poison, i1 true, i1 true)
  ret void
}
