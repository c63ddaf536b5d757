"""Seeded random kernels whose every bit of output is defined, so that a GPU and the simulator must agree."""

import random

import numpy as np

BLOCKS = [(32, 1, 1), (64, 1, 1), (96, 1, 1), (16, 4, 1), (8, 4, 2), (40, 1, 1), (12, 5, 1), (32, 2, 1), (5, 3, 2)]
GRID = 2
TABLE = 256
EDGES = [0, 1, 2, 31, 32, 33, 255, 256, 0x7FFF, 0x8000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFE, 0xFFFFFFFF, 0xFFFFFFF0]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, 1.5, 2.5, 1e-40, 3e38, -3e38, np.inf, -np.inf, np.nan, 16777217.0, 2147483648.0]

PRELUDE = """
typedef unsigned long long wide;
__device__ unsigned bits(float x) { return x == x ? __float_as_uint(x) : 1; }
__device__ wide bits(double x) { return x == x ? __double_as_longlong(x) : 1; }
__device__ __noinline__ unsigned mix(unsigned a, unsigned b) { return a & 1 ? a * 3 + b : a ^ b >> 1; }
__device__ unsigned descend(unsigned a, int n) { return n ? descend(a + n, n - 1) * 3 + (a & 2 ? mix(a, n) : 1) : a; }
"""

EXPRESSIONS = {
    "U": """U + U; U - U; U * U; U ^ U; U & U; U | U; U + K; U * K; U << (U & 31); U >> (U & 31); ~U; U / (U | 1);
        U % (U | 1); (unsigned)((int)U >> (U & 31)); (unsigned)((int)U / (int)(U & 255 | 2)); min(U, U);
        (unsigned)max((int)U, (int)U); __umulhi(U, U); (unsigned)__popc(U); (unsigned)__clz(U); __brev(U);
        __byte_perm(U, U, U & 0x7777); (C ? U : U); (unsigned)W; (unsigned)(W >> 32); bits(F); __float2uint_rz(F);
        (unsigned)__float2int_rn(F); (unsigned)(short)U; (unsigned)(unsigned char)U; table[U % 256]; table[A & 255];
        own[U & 7]; A; A; A >> 5; A & 31; mix(U, U)""",
    "A": """t; threadIdx.x; threadIdx.y; blockIdx.x; n; A + K; A - K; A * S; A + A; K - A; A << 2; A + n;
        threadIdx.x - S; threadIdx.x + (0x7FFFFFF0 + n)""",
    "W": """W + W; W - W; W * W; W ^ W; W << (U & 63); W >> (U & 63); (wide)U * U; (wide)A; (wide)(int)A; (wide)A * S;
        (wide)(int)A * S + W; W / (W | 1); __umul64hi(W, W); (wide)__mul64hi(W, W); bits(D); (wide)__double2ll_rd(D)""",
    "F": """F + F; F - F; F * F; F / F; fmaf(F, F, F); sqrtf(F); fminf(F, F); fmaxf(F, F); -F; fabsf(F); floorf(F);
        rintf(F); (float)U; (float)(int)U; (float)D; __fadd_rz(F, F); __fmul_ru(F, F); __fmaf_rd(F, F, F);
        __saturatef(F); __ull2float_rd(W); (C ? F : F); reals[U % 256]""",
    "D": "D + D; D * D; D / D; fma(D, D, D); sqrt(D); (double)F; (double)U; (double)(long long)W; __dadd_ru(D, D)",
    "C": """U < U; (int)U < (int)U; (U & 3) == 0; (U & 1) != 0; A < S; A % 3 == 0; F < F; F != F; D >= D; W > W;
        C && C; C || C; !C; n > S""",
}
FORMS = {kind: [form.strip() for form in forms.split(";")] for kind, forms in EXPRESSIONS.items()}
VARIABLES = {"U": "abce", "W": "pq", "F": "fg", "D": "d", "A": "ij"}


class Generator:
    """`together` says that the whole block reaches a statement, and `mask` names the lanes of the warp that do."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.block = self.random.choice(BLOCKS)
        self.threads = int(np.prod(self.block))
        self.uses_warps = self.random.random() < 0.6
        self.recurses = self.random.random() < 0.1
        self.names = 0

    def expression(self, kind, depth=2):
        if kind in "KS":
            return f"{self.random.choice(EDGES if kind == 'K' else [1, 2, 3, 4, 7, 8, 20, 33])}u"
        if kind in VARIABLES and (depth <= 0 or self.random.random() < 0.2):
            return self.random.choice(VARIABLES[kind])
        form = self.random.choice(FORMS[kind] if depth > 0 else FORMS[kind][:7])
        return f"({self.fill(form, depth - 1)})"

    def fill(self, form, depth=2):
        padded, text = f" {form} ", ""
        for before, letter, after in zip(padded, padded[1:], padded[2:], strict=False):
            stands_alone = not (before.isalnum() or after.isalnum() or "_" in (before, after))
            text += self.expression(letter, depth) if letter in "UAWFDCKS" and stands_alone else letter
        return text

    def statements(self, depth, together, mask, in_loop):
        count = self.random.randint(2, 4) + (3 if depth == 3 else 0)
        return "\n".join(self.statement(depth, together, mask, in_loop) for _ in range(count))

    def statement(self, depth, together, mask, in_loop):
        forms = ["a += U;", "b ^= U;", "c = U;", "e = U;", "p += W;", "q = W;", "f = F;", "g = F;", "d = D;"]
        forms += ["i = A;", "j += S;", "own[U & 7] = U;", "atomicAdd(sums + (U & 15), U);", "atomicXor(sums + 16, U);"]
        forms += [
            "{ unsigned k = A; if (k < 256) a += table[k]; }",
            "{ int k = A; if (k >= 0 && k < 256) b += table[k]; }",
        ]
        forms += ["mine[(n & 1) * total + id] += U;"] + ["c += descend(U, U & 3);"] * self.recurses
        if in_loop and not mask:
            forms += ["if (C) break;", "if (C) continue;"] * 2
        if together:
            forms += [f"cells[t] = U; __syncthreads(); a += cells[A % {self.threads}]; __syncthreads();"] * 2
            forms += ["cells[t] = U; __syncthreads(); if (t >= 3) c += cells[t - 3]; __syncthreads();"]
            forms += ["b += __syncthreads_count(C);"]
        if mask:
            forms += [
                f"{{ unsigned k = U & 31, v = __shfl_sync({mask}, U, k); if ({mask} >> k & 1) a += v; }}",
                f"{{ unsigned v = __shfl_xor_sync({mask}, U, 5); if ({mask} >> (t & 31 ^ 5) & 1) b += v; }}",
                f"{{ unsigned v = __shfl_up_sync({mask}, U, 1, 8); if ({mask} << 1 >> (t & 31) & 1) c += v; }}",
                f"a += __ballot_sync({mask}, C) & {mask};",
                f"b += __match_any_sync({mask}, U & 3);",
                f"c += __reduce_add_sync({mask}, U);",
            ]
        if depth and self.random.random() < 0.4:
            return self.compound(depth - 1, together, mask, in_loop)
        return self.fill(self.random.choice(forms))

    def compound(self, depth, together, mask, in_loop):
        self.names += 1
        name, choice = f"v{self.names}", self.random.randrange(6)
        if choice == 0:
            body = self.statements(depth, together, mask, False)
            return f"for (unsigned {name} = 0; {name} < n; {name}++) {{ e += {name};\n{body}\n}}"
        if choice == 1:
            head = self.fill(f"for (unsigned {name} = A & 3, end = U & 7; {name} < end; {name}++)")
            return f"{head} {{ b += {name};\n{self.statements(depth, False, None, True)}\n}}"
        if choice == 2:
            cases = (f"case {n}: {self.statement(0, False, None, False)}{' break;' * (n & 1)}" for n in range(5))
            return f"{self.fill('switch (U & 7)')} {{\n" + "\n".join(cases) + "\n}"
        if choice == 3 and mask:
            yes, no = (self.statements(depth, False, lanes, False) for lanes in (name, f"({mask} & ~{name})"))
            head = self.fill(f"bool is = C; unsigned {name} = __ballot_sync({mask}, is) & {mask};")
            return f"{{ {head} if (is) {{\n{yes}\n}} else {{\n{no}\n}} }}"
        yes, no = (self.statements(depth, False, None, in_loop and not mask) for _ in range(2))
        return f"if ({self.fill('C')}) {{\n{yes}\n}}" + (f" else {{\n{no}\n}}" if choice == 4 else "")

    def source(self):
        body = self.statements(3, True, "lanes" if self.uses_warps else None, False)
        tail = self.statements(2, False, None, False)
        return f"""{PRELUDE}
__global__ void kernel(const unsigned* table, const float* reals,
                       wide* out, unsigned* mine, unsigned* sums, unsigned n) {{
    __shared__ unsigned cells[{self.threads}];
    unsigned t = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    unsigned id = blockIdx.x * {self.threads} + t, total = {GRID * self.threads};
    unsigned lanes = t / 32 < {self.threads // 32} ? ~0u : {(1 << self.threads % 32) - 1}u;
    unsigned a = table[id], b = table[255 - id], c = threadIdx.x, e = n, i = threadIdx.x, j = blockIdx.x;
    unsigned own[8] = {{1, 2, 3, 4, 5, 6, 7, 8}};
    wide p = (wide)a << 32 | b, q = n;
    float f = reals[id], g = reals[255 - id];
    double d = (double)g / 3;
{body}
    out[id] = a + 3ull * b + p;
    if ({self.fill("C")}) return;
{tail}
    out[total + id] = (a ^ 5 * b ^ 7 * c ^ 11 * e ^ 13 * i ^ 17 * j ^ own[c & 7]) + p + 3 * q;
    out[2 * total + id] = bits(f) + 3ull * bits(g) + bits(d);
}}"""

    def run(self, kernel):
        """All that the kernel writes."""
        pick = self.random
        table = [pick.choice(EDGES) if pick.random() < 0.3 else pick.getrandbits(32) for _ in range(TABLE)]
        reals = [pick.choice(FLOATS) if pick.random() < 0.15 else pick.uniform(-100, 100) for _ in range(TABLE)]
        total = GRID * self.threads
        written = np.zeros(3 * total, "u8"), np.zeros(2 * total, "u4"), np.zeros(17, "u4")
        kernel[GRID, self.block](np.array(table, "u4"), np.array(reals, "f4"), *written, 3)
        return np.concatenate([each.astype("u8") for each in written])
