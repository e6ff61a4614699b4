; The sign-extending load moves after a store to the same address.
; GPU: gfx1100
define amdgpu_ps float @main(<4 x i32> inreg %buffer, i8 %data) {
  %lane = call i32 @llvm.amdgcn.mbcnt.lo(i32 -1, i32 0)
  %byte = call i8 @llvm.amdgcn.raw.buffer.load.i8(<4 x i32> %buffer, i32 %lane, i32 0, i32 0)
  call void @llvm.amdgcn.raw.buffer.store.i8(i8 %data, <4 x i32> %buffer, i32 %lane, i32 0, i32 0)
  %extended = sext i8 %byte to i32
  %result = bitcast i32 %extended to float
  ret float %result
}
