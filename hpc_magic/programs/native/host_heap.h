// Remembers the sizes of the program's recent host allocations, so that a copy cannot overrun one unseen.
// build.py sends the program's calls here with the linker's --wrap.
#pragma once

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>

#include <atomic>
#include <new>

// Direct-mapped: a collision only forgets an allocation. A slot is one word, so that threads cannot tear it.
static std::atomic<void*> live_blocks[1 << 14];

static std::atomic<void*>& slot_of(void* block) { return live_blocks[(uintptr_t)block * 0x9E3779B97F4A7C15u >> 50]; }

static void* remember(void* block) {
    slot_of(block).store(block, std::memory_order_relaxed);
    return block;
}

static void* forget(void* block) {
    if (slot_of(block).load(std::memory_order_relaxed) == block) slot_of(block).store(nullptr);
    return block;
}

extern "C" {

// The bytes that may be used at `block`, or 0 if it is not known to start an allocation.
size_t hpc_magic_host_size(void* block) { return block && slot_of(block) == block ? malloc_usable_size(block) : 0; }

void* __wrap_malloc(size_t size) { return remember(malloc(size)); }
void* __wrap_calloc(size_t count, size_t size) { return remember(calloc(count, size)); }
void* __wrap_realloc(void* block, size_t size) { return remember(realloc(forget(block), size)); }
void __wrap_free(void* block) { free(forget(block)); }

// operator new and new[], then delete and delete[], each without and with a size.
void* __wrap__Znwm(size_t size) { return remember(operator new(size)); }
void* __wrap__Znam(size_t size) { return remember(operator new[](size)); }
void __wrap__ZdlPv(void* block) { operator delete(forget(block)); }
void __wrap__ZdaPv(void* block) { operator delete[](forget(block)); }
void __wrap__ZdlPvm(void* block, size_t) { operator delete(forget(block)); }
void __wrap__ZdaPvm(void* block, size_t) { operator delete[](forget(block)); }
}
