// Shared by GPU and simulator builds: streams the output, and logs failures and crashes for failures.py.
#pragma once

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static bool is_device_memory(void* address);

static char log_path[4096];

// Appends the hexadecimal offsets of the stack's frames that lie in the user's program.
static int write_stack(char* out, int room, void* crashed_at) {
    void* frames[128];
    int count = backtrace(frames, 128), used = 0;
    for (int i = 0; i < count && used < room - 20; i++) {
        Dl_info info;
        link_map* object;
        if (!dladdr1(frames[i], &info, (void**)&object, RTLD_DL_LINKMAP)) continue;
        if (object->l_name[0] && !strstr(object->l_name, "hpc_magic_program")) continue;
        // A return address is just past its call, and may be on the next line.
        uintptr_t address = (uintptr_t)frames[i] - (frames[i] == crashed_at ? 0 : 1);
        used += snprintf(out + used, room - used, "%lx ", (unsigned long)(address - object->l_addr));
    }
    return used;
}

static void record(const char* kind, const char* call, int code, const char* text, void* crashed_at = nullptr) {
    char line[4096];
    int used = snprintf(line, 256, "%s\t%s\t%d\t", kind, call, code);
    used += write_stack(line + used, 1024, crashed_at);
    used += snprintf(line + used, sizeof line - used, "\t%.2000s\n", text);
    int file = open(log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || write(file, line, used) < 0) fprintf(stderr, "%s: %s\n", call, text);
    if (file >= 0) close(file);
}

#if defined(__x86_64__)
static void* program_counter(void* context) { return (void*)((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP]; }
static char* stack_pointer(void* context) { return (char*)((ucontext_t*)context)->uc_mcontext.gregs[REG_RSP]; }
#else
static void* program_counter(void* context) { return (void*)((ucontext_t*)context)->uc_mcontext.pc; }
static char* stack_pointer(void* context) { return (char*)((ucontext_t*)context)->uc_mcontext.sp; }
#endif

static char* stack_top;

static const char* memory_at(siginfo_t* details, void* context) {
    char* address = (char*)details->si_addr;
#if defined(__x86_64__)
    // The processor does not say which address it refused as non-canonical, as the simulator's are.
    if (details->si_code == SI_KERNEL) {
        for (greg_t value : ((ucontext_t*)context)->uc_mcontext.gregs)
            if (is_device_memory((void*)value)) return "device";
        return "";
    }
#endif
    if ((uintptr_t)address < 65536) return "null";
    if (is_device_memory(address)) return "device";
    bool main_thread = syscall(SYS_gettid) == getpid();
    if (main_thread && address < stack_top && address >= stack_pointer(context) - 4096) return "stack";
    return "";
}

static void on_crash(int number, siginfo_t* details, void* context) {
    alarm(5);  // What follows takes locks that the crashed code may hold.
    bool bad_address = number == SIGSEGV || number == SIGBUS;
    record("crash", "", number, bad_address ? memory_at(details, context) : "", program_counter(context));
    fflush(stdout);
    raise(number);
}

__attribute__((constructor(101))) static void start_watching() {
    static char signal_stack[1 << 18];
    const char* path = getenv("HPC_MAGIC_PROGRAM_LOG");
    snprintf(log_path, sizeof log_path, "%s", path ? path : "/dev/null");
    setvbuf(stdout, nullptr, _IOLBF, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    stack_top = (char*)__builtin_frame_address(0);
    void* first_frame;
    backtrace(&first_frame, 1);  // Its first call loads a library, which a signal handler must not do.

    stack_t stack = {};
    stack.ss_sp = signal_stack;
    stack.ss_size = sizeof signal_stack;
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = on_crash;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND | SA_NODEFER;
    const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (int number : crashes) sigaction(number, &action, nullptr);
}
