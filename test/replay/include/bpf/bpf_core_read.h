// The one kernel structure that the walkers read is a task, of which the plain program has its own.
#pragma once
#define BPF_CORE_READ(from, field) ((from)->field)
#define bpf_core_field_exists(field) 0
