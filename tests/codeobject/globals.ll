; A variable in each kind of section, reached in each way.

target triple = "amdgcn-amd-amdhsa"

@table = internal addrspace(4) constant [3 x i32] [i32 10, i32 20, i32 30]
@shared_with_host = addrspace(1) global i32 5
@"odd \22name\22; x" = protected addrspace(1) global ptr addrspace(1) @shared_with_host
@zeros = hidden addrspace(1) global [100 x i32] zeroinitializer

define amdgpu_kernel void @globals(ptr addrspace(1) %out, i32 %index) {
  %entry = getelementptr i32, ptr addrspace(4) @table, i32 %index
  %a = load i32, ptr addrspace(4) %entry
  %b = load i32, ptr addrspace(1) @shared_with_host
  %pointer = load ptr addrspace(1), ptr addrspace(1) @"odd \22name\22; x"
  %c = load i32, ptr addrspace(1) %pointer
  %zero = getelementptr i32, ptr addrspace(1) @zeros, i32 %index
  %d = load i32, ptr addrspace(1) %zero
  %v0 = insertelement <4 x i32> poison, i32 %a, i32 0
  %v1 = insertelement <4 x i32> %v0, i32 %b, i32 1
  %v2 = insertelement <4 x i32> %v1, i32 %c, i32 2
  %v3 = insertelement <4 x i32> %v2, i32 %d, i32 3
  store <4 x i32> %v3, ptr addrspace(1) %out
  ret void
}
