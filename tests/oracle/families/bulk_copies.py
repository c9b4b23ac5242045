"""Bulk copies and reductions between the memories of a cluster, and its blocks' other traffic."""

from copies import Copy
from forms import spellings

COMPLETE = "mbarrier::complete_tx::bytes"
LOAD = f"cp.async.bulk.shared::cluster.global.{COMPLETE}"


def multicast(mask):
    code = f"@%first {LOAD}.multicast::cluster [%tile+48], [%memory+32], 2000, [%barrier], {mask};"
    return Copy(f"multicast {mask:#b}", code, tuple(2000 * (mask >> n & 1) for n in range(4)))


def reduction_in_memory(operation):
    opcode = f"cp.reduce.async.bulk.global.shared::cta.bulk_group.{operation}"
    code = f"@%first {opcode} [%memory+16], [%tile+16], 4096;"
    return Copy(opcode, code, kind=operation.split(".")[-1])


def reduction_in_cluster(operation):
    opcode = f"cp.reduce.async.bulk.shared::cluster.shared::cta.{COMPLETE}.{operation}"
    code = f"{opcode} [%next+4096], [%tile], 1024, [%next_barrier];"
    return Copy(opcode, code, (1024,) * 4, kind=operation.split(".")[-1])


FORMS = [
    Copy("load", f"{LOAD} [%tile+16], [%memory+80], 4112, [%barrier];", (4112,) * 4),
    Copy(
        "load into the next block",
        f"@%first {LOAD} [%next], [%memory], 16, [%next_barrier];",
        (0, 16, 0, 0),
    ),
    Copy(
        "store", "@%first cp.async.bulk.global.shared::cta.bulk_group [%memory+48], [%tile], 528;"
    ),
    Copy(
        "copy to the next block",
        f"cp.async.bulk.shared::cluster.shared::cta.{COMPLETE} [%next+4096], [%tile], 4096, "
        "[%next_barrier];",
        (4096,) * 4,
    ),
    *map(multicast, (0b1111, 0b1010, 0b0001)),
    *map(reduction_in_memory, spellings("add.{u32,s32,u64,f32,f64,noftz.f16,noftz.bf16}")),
    *map(reduction_in_memory, spellings("{min,max}.{u32,s32,u64,s64,f16,bf16}")),
    *map(reduction_in_memory, [*spellings("{and,or,xor}.{b32,b64}"), "inc.u32", "dec.u32"]),
    *map(reduction_in_cluster, ("add.u32", "add.u64", "min.s32", "xor.b32")),
    Copy(
        "ld, st and atom in the next block",
        """ld.shared::cluster.u32 %w0, [%next+8]; st.shared::cluster.u32 [%next+16], %rank;
        atom.shared::cluster.add.u32 %w1, [%next+24], %w0;
        st.shared.v2.u32 [%tile+32], {%w0, %w1};""",
    ),
    Copy(
        "st.async and red.async",
        f"""st.async.weak.shared::cluster.{COMPLETE}.v2.b32 [%next+8], {{%rank, %thread}},
          [%next_barrier];
        red.async.relaxed.cluster.shared::cluster.{COMPLETE}.add.u32 [%next+32], %rank,
          [%next_barrier];""",
        (12,) * 4,
    ),
    Copy(
        "the cluster's special registers",
        """getctarank.shared::cluster.u32 %w0, %next; mov.u32 %w1, %cluster_nctarank;
        mov.u32 %w2, %cluster_ctaid.x; mov.u32 %w3, %nclusterid.x;
        st.shared.v4.u32 [%tile], {%w0, %w1, %w2, %w3};""",
    ),
]
