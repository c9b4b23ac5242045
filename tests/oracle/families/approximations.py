"""The instructions that the hardware itself only approximates."""

from forms import plain

FORMS = [
    *plain("{rcp,sqrt,rsqrt,sin,cos,lg2,ex2}.approx{,.ftz}.f32", "T T"),
    *plain("div.{approx,full}{,.ftz}.f32", "T T T"),
    *plain("tanh.approx.{f32,f16,f16x2,bf16,bf16x2}", "T T"),
    *plain("ex2.approx.{f16,f16x2,ftz.bf16,ftz.bf16x2}", "T T"),
    *plain("{rcp.approx.ftz,rsqrt.approx.ftz,rsqrt.approx}.f64", "T T"),
]
