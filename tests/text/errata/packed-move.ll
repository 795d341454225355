; v_pk_mov_b32 sets a pair to one constant, never to two.
; RUN: -mcpu=gfx90a

; CHECK-LABEL: {{^}}same:
; CHECK: v_pk_mov_b32 v[0:1], 1.0, 1.0
define <2 x float> @same() {
  ret <2 x float> <float 1.0, float 1.0>
}

; CHECK-LABEL: {{^}}different:
; CHECK-NOT: v_pk_mov_b32
; CHECK: s_setpc_b64
define <2 x float> @different() {
  ret <2 x float> <float 1.0, float 2.0>
}
