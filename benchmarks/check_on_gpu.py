"""What NVIDIA's tools say about the kernels of tests/checking. Needs a GPU, nvcc, ncu and compute-sanitizer.

python benchmarks/check_on_gpu.py counters tests/checking/nsight_h100.csv
python benchmarks/check_on_gpu.py sanitizer
"""

import csv
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from checking import access_patterns, corpus

METRICS = {
    "load_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "store_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "shared_load_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
    "shared_store_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum",
    "shared_load_passes": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "shared_store_passes": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_st.sum",
}
TOOLS = {"race": "racecheck", "uninitialized": "initcheck", "barrier": "synccheck"}
C_TYPES = {"f4": "float", "i4": "int", "u1": "char"}
HELPERS = """
#include <cstring>
#include <vector>
template <class T> T* array(int size, int step, bool set) {
    std::vector<T> values(size);
    for (int i = 0; i < size; i++) values[i] = i * step;
    T* memory;
    cudaMalloc(&memory, size * sizeof(T));
    if (set) cudaMemcpy(memory, values.data(), size * sizeof(T), cudaMemcpyHostToDevice);
    return memory;
}
"""


def build(folder, source, *options):
    Path(folder, "main.cu").write_text(HELPERS + source)
    subprocess.run(["nvcc", "-arch=sm_90", "-w", *options, "main.cu", "-o", "main"], cwd=folder, check=True)
    return str(Path(folder, "main"))


def counters(folder, target):
    patterns, size = access_patterns.PATTERNS, access_patterns.BYTES
    launches = [
        f"{name}<<<1, {access_patterns.THREADS}>>>(({type}*)x, ({type}*)y);" for name, (type, _) in patterns.items()
    ]
    main = f"char *x = array<char>({size}, 0, true), *y = array<char>({size}, 0, true); {' '.join(launches)}"
    kernels = "".join(source for _, source in patterns.values())
    program = build(folder, f"{kernels}int main() {{ {main} return cudaDeviceSynchronize(); }}")
    options = [
        "--clock-control",
        "none",
        "--cache-control",
        "none",
        "--replay-mode",
        "application",
        "--csv",
        "--page",
        "raw",
    ]
    command = ["ncu", *options, "--metrics", ",".join(METRICS.values()), program]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    rows = csv.DictReader(line for line in output.splitlines() if line.startswith('"'))
    with open(target, "w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["kernel", *METRICS])
        for row in rows:
            if row["Kernel Name"] in patterns:
                values = [round(float(row[metric].replace(",", ""))) for metric in METRICS.values()]
                writer.writerow([row["Kernel Name"], *values])


def launch_in_c(case):
    arrays, arguments = [], []
    for index, value in enumerate(case.arguments):
        if isinstance(value, corpus.Array):
            step, is_set = int(value.contents == ""), int(value.contents != "?")
            arrays.append(f"auto a{index} = array<{C_TYPES[value.dtype]}>({value.size}, {step}, {is_set});")
        arguments.append(f"a{index}" if isinstance(value, corpus.Array) else str(value))
    launch = f"{case.name}<<<dim3{case.grid}, dim3{case.block}, {case.shared_bytes}>>>({', '.join(arguments)});"
    return f'if (!strcmp(argv[1], "{case.name}")) {{ {" ".join(arrays)} {launch} }}\n'


def sanitizer(folder):
    cases = list(corpus.FAULTY.values())
    main = f"int main(int, char** argv) {{ {''.join(map(launch_in_c, cases))} cudaDeviceSynchronize(); }}"
    program = build(folder, "".join(case.source for case in cases) + main, "-G")

    def finds(case):
        tool = TOOLS.get(case.kind, "memcheck")
        command = ["compute-sanitizer", "--tool", tool, program, case.name]
        output = subprocess.run(command, capture_output=True, text=True, timeout=40).stdout
        found = int(re.search(r"SUMMARY: (\d+)", output)[1]) > 0
        print(f"{case.name:28} {case.kind:14} {tool:10} {'found' if found else 'missed'}", flush=True)
        return found

    with ThreadPoolExecutor(12) as pool:
        print(f"compute-sanitizer finds {sum(pool.map(finds, cases))} of {len(cases)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {"counters": counters, "sanitizer": sanitizer}[sys.argv[1]](scratch, *sys.argv[2:])
