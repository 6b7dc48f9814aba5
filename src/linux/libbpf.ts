import koffi, { type KoffiFunc, type LibraryHandle } from 'koffi';
import { Failure } from '../base/errors.js';
import { SystemError } from './libc.js';

/** A pointer that only libbpf looks into. */
export type Handle = bigint;

function load(): LibraryHandle {
  try {
    return koffi.load('libbpf.so.1');
  } catch {
    throw new Failure('libbpf.so.1 is not installed. Install it with `apt install libbpf1` or `dnf install libbpf`.');
  }
}

function bind() {
  const library = load();
  const func = <Signature extends (...args: never[]) => unknown>(declaration: string) =>
    library.func(declaration) as unknown as KoffiFunc<Signature>;
  type Batch = (
    fd: number,
    from: Buffer | null,
    next: Buffer,
    keys: Buffer,
    values: Buffer,
    count: Buffer,
    options: null,
  ) => number;
  const batch = (name: string) => func<Batch>(`int ${name}(int, void *, void *, void *, void *, void *, void *)`);

  // libbpf prints the verifier's whole log on a failure, which helps only those who ask for it.
  if (!process.env.STACKPROBE_DEBUG) library.func('void *libbpf_set_print(void *)')(null);
  return {
    version: func<() => string>('const char *libbpf_version_string()'),
    possibleCpus: func<() => number>('int libbpf_num_possible_cpus()'),
    probeHelper: func<(programType: number, helper: number, options: null) => number>(
      'int libbpf_probe_bpf_helper(int, int, void *)',
    ),

    openObject: func<(path: string, options: null) => Handle | null>(
      'void *bpf_object__open_file(const char *, void *)',
    ),
    loadObject: func<(object: Handle) => number>('int bpf_object__load(void *)'),
    closeObject: func<(object: Handle) => void>('void bpf_object__close(void *)'),
    nextMap: func<(object: Handle, map: Handle | null) => Handle | null>('void *bpf_object__next_map(void *, void *)'),
    nextProgram: func<(object: Handle, program: Handle | null) => Handle | null>(
      'void *bpf_object__next_program(void *, void *)',
    ),

    mapName: func<(map: Handle) => string>('const char *bpf_map__name(void *)'),
    mapFd: func<(map: Handle) => number>('int bpf_map__fd(void *)'),
    keyBytes: func<(map: Handle) => number>('uint32_t bpf_map__key_size(void *)'),
    valueBytes: func<(map: Handle) => number>('uint32_t bpf_map__value_size(void *)'),
    setMaxEntries: func<(map: Handle, entries: number) => number>('int bpf_map__set_max_entries(void *, uint32_t)'),
    setMapFlags: func<(map: Handle, flags: number) => number>('int bpf_map__set_map_flags(void *, uint32_t)'),
    createMap: func<
      (type: number, name: string, keyBytes: number, valueBytes: number, entries: number, options: null) => number
    >('int bpf_map_create(int, const char *, uint32_t, uint32_t, uint32_t, void *)'),
    reuseMap: func<(map: Handle, fd: number) => number>('int bpf_map__reuse_fd(void *, int)'),

    lookup: func<(fd: number, key: Buffer, value: Buffer) => number>('int bpf_map_lookup_elem(int, void *, void *)'),
    update: func<(fd: number, key: Buffer, value: Buffer, flags: number) => number>(
      'int bpf_map_update_elem(int, void *, void *, uint64_t)',
    ),
    delete: func<(fd: number, key: Buffer) => number>('int bpf_map_delete_elem(int, void *)'),
    lookupBatch: batch('bpf_map_lookup_batch'),
    takeBatch: batch('bpf_map_lookup_and_delete_batch'),

    programName: func<(program: Handle) => string>('const char *bpf_program__name(void *)'),
    programFd: func<(program: Handle) => number>('int bpf_program__fd(void *)'),
    setAutoload: func<(program: Handle, isLoaded: boolean) => number>('int bpf_program__set_autoload(void *, bool)'),
    setAttachType: func<(program: Handle, type: number) => number>(
      'int bpf_program__set_expected_attach_type(void *, int)',
    ),
    testRun: func<(fd: number, options: Buffer) => number>('int bpf_prog_test_run_opts(int, void *)'),

    attach: func<(program: Handle) => Handle | null>('void *bpf_program__attach(void *)'),
    attachKprobe: func<(program: Handle, isReturnProbe: boolean, name: string) => Handle | null>(
      'void *bpf_program__attach_kprobe(void *, bool, const char *)',
    ),
    attachPerfEvent: func<(program: Handle, fd: number) => Handle | null>(
      'void *bpf_program__attach_perf_event(void *, int)',
    ),
    attachUprobe: func<(program: Handle, pid: number, path: string, offset: number, options: Buffer) => Handle | null>(
      'void *bpf_program__attach_uprobe_opts(void *, int, const char *, size_t, void *)',
    ),
    linkFd: func<(link: Handle) => number>('int bpf_link__fd(void *)'),
    destroyLinkAddress: library.symbol('bpf_link__destroy') as bigint,
    createIterator: func<(linkFd: number) => number>('int bpf_iter_create(int)'),
  };
}

let bound: ReturnType<typeof bind> | undefined;

/** Gives libbpf's functions. The library is loaded on first use. */
export function libbpf(): ReturnType<typeof bind> {
  bound ??= bind();
  return bound;
}

/** Checks the result of a libbpf function that returns a negative errno. */
export function checked(result: number, what: string): number {
  if (result < 0) throw new SystemError(what, -result);
  return result;
}

/** Checks the result of a libbpf function that returns NULL and sets errno. */
export function present(handle: Handle | null, what: string): Handle {
  if (!handle) throw new SystemError(what);
  return handle;
}
