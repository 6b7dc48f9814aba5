// What the walkers take from libbpf's header of this name, for building them as a plain program.
#pragma once
#include <stddef.h>

#define SEC(name)
#define __always_inline inline
#define __noinline
#define __uint(name, value) int(*name)[value]
#define __array(name, type) type *name[1]
#define barrier_var(variable) ((void)0)

void *bpf_map_lookup_elem(void *map, const void *key);
long bpf_map_update_elem(void *map, const void *key, const void *value, unsigned long long flags);
long bpf_probe_read_user(void *into, unsigned int bytes, const void *address);
#define bpf_ktime_get_ns() 0ull
#define bpf_get_prandom_u32() 0u
