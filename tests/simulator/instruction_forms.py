"""PTX's exactly specified instructions, in groups, each run on edge values and random ones."""

import itertools
import random
import re

import numpy as np

THREADS = 1024
INTEGERS = "s16,u16,s32,u32,s64,u64"
MODES = "rn,rz,rm,rp"

# Each line is an opcode with choices in braces, the result's type, and the operands'. `T` is the opcode's last type,
# `R` its first, `W` twice T's width, and `n` a small number. After `|` comes an instruction that uses the carry.
GROUPS = {
    "integer": f"""
        {{add,sub,min,max,mul.lo,mul.hi,div,rem}}.{{{INTEGERS}}} T T T
        {{mad.lo,mad.hi,sad}}.{{s32,u32,s64,u64}} T T T T
        mul.wide.{{s16,u16,s32,u32}} W T T
        mad.wide.{{s32,u32}} W T T W
        {{add,sub}}.sat.s32 T T T
        mad.hi.sat.s32 T T T T
        mul24.{{lo,hi}}.{{s32,u32}} T T T
        {{add,sub}}.cc.{{u32,u64}}|{{addc,subc}} T T T
        {{abs,neg}}.{{s16,s32,s64}} T T
        {{dp4a,dp2a.lo,dp2a.hi}}.{{s32,u32}}.{{s32,u32}} T T T T""",
    "bits": """
        {popc,clz}.{b32,b64} u32 T
        {brev,not,cnot}.{b32,b64} T T
        {bfind,bfind.shiftamt}.{s32,u32,s64,u64} u32 T
        {shl.b16,shl.b32,shl.b64,shr.s16,shr.u16,shr.s32,shr.u32,shr.s64,shr.u64} T T n
        shf.{l,r}.{clamp,wrap}.b32 T T T n
        bfe.{s32,u32,s64,u64} T T n n
        bfi.{b32,b64} T T T n n
        bmsk.{clamp,wrap}.b32 T n n
        szext.{clamp,wrap}.{s32,u32} T T n
        prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16} T T T T
        set.{lt,ge,eq}.{u32,f32}.{s32,u64} u32 T T
        slct.u32.{s32,f32} u32 u32 u32 T""",
    "float": f"""
        {{add,sub,mul,div}}.{{{MODES}}}{{,.ftz}}.f32 T T T
        {{add,mul}}.rn.sat.f32 T T T
        fma.{{{MODES}}}{{,.ftz,.sat}}.f32 T T T T
        {{sqrt,rcp}}.{{{MODES}}}{{,.ftz}}.f32 T T
        {{min,max}}{{,.ftz,.NaN}}.f32 T T T
        {{abs,neg}}{{,.ftz}}.f32 T T
        copysign.f32 T T T
        set.{{eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan}}.u32.f32 u32 T T""",
    "double": f"""
        {{add,sub,mul,div}}.{{{MODES}}}.f64 T T T
        fma.{{{MODES}}}.f64 T T T T
        {{sqrt,rcp}}.{{{MODES}}}.f64 T T
        {{min,max}}.f64 T T T""",
    "half": """
        {add,sub,mul}.rn{,.ftz,.sat}.{f16,f16x2} T T T
        fma.rn{,.relu}.{f16,f16x2,bf16,bf16x2} T T T T
        {min,max}{,.NaN}.{f16,f16x2,bf16,bf16x2} T T T
        {abs,neg}.{f16,f16x2,bf16,bf16x2} T T
        set.{lt,equ}.{f16.f16,f16x2.f16x2,u32.f16x2} R T T""",
    "to_float": f"""
        cvt.{{{MODES}}}.{{f16,f32,f64}}.{{s16,s32,u32,s64,u64}} R T
        cvt.{{{MODES}}}.{{f16.f32,f16.f64,f32.f64}} R T
        cvt.{{rn,rz}}{{,.relu}}.bf16.f32 R T
        cvt.{{rn,rz}}.{{f16x2,bf16x2}}.f32 R T T
        cvt.{{f32.f16,f64.f16,f64.f32,ftz.f64.f32,sat.f32.f32,rn.ftz.f32.f64}} R T
        cvt.{{rni,rzi,rmi,rpi}}.{{f16.f16,f32.f32,f64.f64,ftz.f32.f32}} R T""",
    "to_integer": f"""
        cvt.{{rni,rzi,rmi,rpi}}.{{s32,u32,s64,u64}}.{{f32,f64}} R T
        cvt.rzi.{{s16,u16,s32,u64}}.f16 R T
        cvt.rni.{{s16,u16}}.{{f32,f64}} R T
        cvt.{{{INTEGERS}}}.{{s16,u32,s64}} R T
        cvt.sat.{{s16.s32,u16.s32,s16.u32,u32.s32,s32.u32,s32.s64,u32.u64,u64.s64,s64.u64,u64.s16}} R T""",
}
_FLOAT_FIELDS = {"f16": (5, 10), "bf16": (8, 7), "f32": (8, 23), "f64": (11, 52)}
_C_TYPES = {16: ("unsigned short", "h"), 32: ("unsigned", "r"), 64: ("unsigned long long", "l")}
KINDS = ["n", "16", "32", "64", "f16", "bf16", "f16x2", "bf16x2", "f32", "f64"]


def width(kind):
    return 32 if kind == "n" or kind.endswith("x2") else int(kind[-2:])


def forms(group):
    """Each instruction of a group, with the kinds of its result and operands."""
    for line in GROUPS[group].strip().splitlines():
        pattern, *kinds = line.split()
        for parts in itertools.product(*(part.split(",") for part in re.split("[{}]", pattern))):
            opcode = "".join(parts)
            types = re.findall(r"\.((?:[bsuf]|bf)(?:16|32|64)(?:x2)?)\b", opcode)
            named = {"T": types[-1], "R": types[0], "W": str(2 * width(types[-1]))}
            yield opcode, [kind if kind in KINDS else kind[1:] for kind in (named.get(each, each) for each in kinds)]


def source(group):
    lines = []
    for row, (opcode, kinds) in enumerate(forms(group)):
        (result, constraint), *operands = (_C_TYPES[width(kind)] for kind in kinds)
        given = [
            f'"{letter}"(({name})in[{(3 * KINDS.index(kind) + index % 3) * THREADS} + (t ^ {index // 3 * 341})])'
            for index, (kind, (name, letter)) in enumerate(zip(kinds[1:], operands, strict=True))
        ]
        listed = ", ".join(f"%{index}" for index in range(len(kinds)))
        first, _, second = opcode.partition("|")
        text = f"{first} {listed};" + (f" {second}{first[-4:]} %0, 5, 3;" if second else "")
        asm = f'asm("{text}" : "={constraint}"(r) : {", ".join(given)});'
        lines.append(f"{{ {result} r; {asm} out[{row * THREADS} + t] = r; }}")
    head = "__global__ void kernel(const unsigned long long* in, unsigned long long* out) { unsigned t = threadIdx.x;"
    return "\n".join([head.replace("threadIdx.x", "blockIdx.x * 128 + threadIdx.x"), *lines, "}"])


def _value(kind, pick):
    if kind == "n":
        return pick.randrange(70)
    if kind.endswith("x2"):
        return _value(kind[:-2], pick) << 16 | _value(kind[:-2], pick)
    if kind not in _FLOAT_FIELDS:
        bits = width(kind)
        edge = pick.choice([0, 1 << bits - 1, 1 << pick.randrange(bits)]) + pick.choice([-1, 0, 0, 1])
        return (
            pick.choice([edge, edge, pick.getrandbits(bits), pick.getrandbits(bits) >> pick.randrange(bits)]) % 2**bits
        )
    exponent_bits, fraction_bits = _FLOAT_FIELDS[kind]
    top = 2**exponent_bits - 1
    ordinary = top // 2 + pick.choice([-2, -1, 0, 0, 1, 2, 3, 15, 16, 23, 31, 32, 63, 64, -14, -24, -126])
    exponent = pick.choice([0, 1, top - 1, top, pick.randrange(top), *[min(max(ordinary, 0), top - 1)] * 7])
    few_bits = pick.getrandbits(fraction_bits) & -(1 << pick.randrange(fraction_bits))
    fraction = pick.choice([0, 1, 2**fraction_bits - 1, few_bits, few_bits, pick.getrandbits(fraction_bits)])
    return (pick.getrandbits(1) << exponent_bits | exponent) << fraction_bits | fraction


def inputs():
    pick = random.Random(1)
    return np.array([[_value(kind, pick) for _ in range(THREADS)] for kind in KINDS for _ in range(3)], "u8")


def _without_nan_payloads(values, kind):
    if kind.endswith("x2"):
        high, low = (_without_nan_payloads(half & 0xFFFF, kind[:-2]) for half in (values >> 16, values))
        return high << 16 | low
    if kind not in _FLOAT_FIELDS:
        return values
    exponent_bits, fraction_bits = _FLOAT_FIELDS[kind]
    magnitude = np.uint64(2 ** (exponent_bits + fraction_bits) - 1)
    return np.where(values & magnitude > np.uint64(2**exponent_bits - 1 << fraction_bits), magnitude, values)


def run(group, kernel):
    """Each opcode's results."""
    listed = list(forms(group))
    out = np.zeros((len(listed), THREADS), "u8")
    kernel[THREADS // 128, 128](inputs(), out)
    return {opcode: _without_nan_payloads(row, kinds[0]) for (opcode, kinds), row in zip(listed, out, strict=True)}
