"""Exact arithmetic in float64, float32, float16 and bfloat16."""

from forms import plain

ROUND = "{rn,rz,rm,rp}"
HALVES, BFLOATS = "{f16,f16x2}", "{bf16,bf16x2}"

FORMS = [
    *plain(f"{{add,sub,mul}}.{ROUND}{{,.ftz}}{{,.sat}}.f32", "T T T"),
    *plain(f"fma.{ROUND}{{,.ftz}}{{,.sat}}.f32", "T T T T"),
    *plain(f"{{add,sub,mul}}.{ROUND}.f64", "T T T"),
    *plain("{add,sub,mul}.{f32,f64}", "T T T"),
    *plain(f"fma.{ROUND}.f64", "T T T T"),
    *plain("mad.{rn,rm}.{f32,f64}", "T T T T"),
    *plain(f"div.{ROUND}.{{f32,ftz.f32,f64}}", "T T T"),
    *plain(f"{{rcp,sqrt}}.{ROUND}.{{f32,ftz.f32,f64}}", "T T"),
    *plain("{abs,neg}.{f32,ftz.f32,f64}", "T T"),
    *plain("{min,max}{,.ftz}{,.NaN}{,.xorsign.abs}.f32", "T T T"),
    *plain("{min,max,copysign}.f64", "T T T"),
    *plain("copysign.f32", "T T T"),
    *plain(f"{{add,sub,mul}}{{,.ftz}}{{,.sat}}.{HALVES}", "T T T"),
    *plain(f"{{add,sub,mul}}.rn.{BFLOATS}", "T T T"),
    *plain(f"fma.rn{{,.ftz}}{{,.sat,.relu}}.{HALVES}", "T T T T"),
    *plain(f"fma.rn{{,.relu}}.{BFLOATS}", "T T T T"),
    *plain(f"{{abs,neg}}{{,.ftz}}.{HALVES}", "T T"),
    *plain(f"{{abs,neg}}.{BFLOATS}", "T T"),
    *plain(f"{{min,max}}{{,.ftz}}{{,.NaN}}{{,.xorsign.abs}}.{HALVES}", "T T T"),
    *plain(f"{{min,max}}{{,.NaN}}{{,.xorsign.abs}}.{BFLOATS}", "T T T"),
]
