"""Every conversion."""

from dataclasses import replace

from forms import plain

INTEGERS = "{u8,s8,u16,s16,u32,s32,u64,s64}"
ROUND, WHOLE = "{rn,rz,rm,rp}", "{rni,rzi,rmi,rpi}"
CLAMPS = "{,.relu}{,.satfinite}"


def can_saturate(form):
    """ptxas refuses .sat where the result holds every value of the source."""
    target, source = form.name.split(".")[-2:]
    growth = int(target[1:]) - int(source[1:])
    return growth < 0 if target[0] == source[0] else target[0] == "u" or growth <= 0


FORMS = [
    *plain(f"cvt.{INTEGERS}.{INTEGERS}", "S T"),
    *filter(can_saturate, plain(f"cvt.sat.{INTEGERS}.{INTEGERS}", "S T")),
    *(
        replace(form, name=f"{form.name} in wider registers")
        for form in plain("cvt.{u8,s8,u16,s16,s32}.{u8,s8,s16,u32}", "b64 b64")
    ),
    *plain(f"cvt.{ROUND}.{{f16,f32,f64}}.{INTEGERS}", "S T"),
    *plain(f"cvt.{ROUND}.bf16.{{u16,s16,u32,s32,u64,s64}}", "S T"),
    *plain("cvt.rn.sat.{f16,f32,f64}.s32", "S T"),
    *plain(f"cvt.{WHOLE}.{INTEGERS}.{{f16,f32,f64}}", "S T"),
    *plain(f"cvt.{WHOLE}.{{u16,s16,u32,s32,u64,s64}}.bf16", "S T"),
    *plain("cvt.{rmi,rpi}.ftz{,.sat}.{s32,u64}.f32", "S T"),
    *plain(f"cvt.{WHOLE}.{{f16.f16,bf16.bf16,f32.f32,ftz.f32.f32,sat.f32.f32,f64.f64}}", "S T"),
    *plain("cvt{,.sat}.{f16.f16,f32.f32,ftz.f32.f32,f64.f64}", "S T"),
    *plain("cvt{,.sat}.{f32.f16,ftz.f32.f16,f64.f16,f64.f32,ftz.f64.f32}", "S T"),
    *plain("cvt.{f32,ftz.f32,f64}.bf16", "S T"),
    *plain(f"cvt.{ROUND}{{,.sat}}.{{f16.f32,ftz.f16.f32,f16.f64,f32.f64,ftz.f32.f64}}", "S T"),
    *plain(f"cvt.{ROUND}.{{bf16.f32,ftz.bf16.f32,bf16.f64,bf16.f16,f16.bf16}}", "S T"),
    *plain("cvt.{rn,rz}.{relu,satfinite,relu.satfinite}.{f16,bf16}.f32", "S T"),
    *plain(f"cvt.{{rn,rz}}{CLAMPS}.{{f16x2,bf16x2}}.f32", "S T T"),
    *plain("cvt.{rna,rna.satfinite,rn,rz,rn.relu,rz.relu}.tf32.f32", "S T"),
    *plain("cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f32", "S T T"),
    *plain("cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f16x2", "S T"),
    *plain("cvt.rn{,.relu}.f16x2.{e4m3x2,e5m2x2}", "S T"),
    *plain("cvt.pack.sat.{u16,s16}.s32", "b32 T T"),
    *plain("cvt.pack.sat.{u8,s8,u4,s4,u2,s2}.s32.b32", "b32 S S T"),
]
