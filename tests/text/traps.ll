; RUN: -mcpu=fiji | QUEUE
; RUN: -mcpu=gfx942 | PLAIN
; RUN: -mcpu=gfx1100 | DOORBELL

; CHECK-LABEL: {{^}}abort:
; QUEUE: s_load_dwordx2 {{.*}}, 0xc8
; QUEUE: s_mov_b64 s[0:1],
; CHECK: s_trap 2
; PLAIN-NEXT: s_endpgm
; DOORBELL: s_sendmsg sendmsg(MSG_INTERRUPT)
; DOORBELL: s_sethalt 5
define amdgpu_kernel void @abort() {
  call void @llvm.trap()
  unreachable
}

; CHECK-LABEL: {{^}}stop:
; CHECK: s_trap 3
define amdgpu_kernel void @stop() {
  call void @llvm.debugtrap()
  ret void
}
