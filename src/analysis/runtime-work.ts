// What a person would call the work of a language's runtime, for a stack that has no code of the language itself.
import { type FunctionRow, startOfUnnamed } from '../profile/frames.js';

export const GARBAGE_COLLECTOR = '[garbage collector]';

/** A stack shows one of these activities if any of the runtime's functions in it matches. */
const ACTIVITIES: [string, RegExp][] = [
  [
    '[JIT compiler]',
    /^(CompileBroker::(compiler_thread_loop|invoke_compiler)|TieredCompilationManager::|rb_[yz]jit_\w*(compile|gen_entry)|zend_jit_(op_array|compile)|v8::internal::(Optimiz\w+Compil|compiler::Pipeline|maglev::Maglev\w*(Dispatcher|Compil)|baseline::\w+Compiler))/,
  ],
  [
    GARBAGE_COLLECTOR,
    /^((GangWorker|WorkerThread|GCTaskThread|ConcurrentGCThread)::run|VM_(G1|Gen|Parallel|Serial|Z[A-Z]|Shenandoah|Collect)\w*::doit|(WKS|SVR)::gc_heap::|runtime\.(gcBgMarkWorker|bgsweep|bgscavenge)|gc_collect_main|_PyGC_Collect|zend_gc_collect_cycles|v8::internal::(Heap::(Collect|PerformGarbage)|Scavenger|(Concurrent|Incremental)Marking|\w*Sweeper|MarkCompact|MinorMark|PageEvacuationJob|PointersUpdatingJob))/,
  ],
  ['[Go scheduler]', /^runtime\.(schedule|sysmon|park_m|gosched\w*|gopreempt_m)$/],
];

/** Each is the runtime's name, the names of its files, and for frames that have no file, those of its functions. */
const RUNTIMES: [string, RegExp, RegExp?][] = [
  ['[JVM]', /^(java|jvm|jli)$/, /^(Java(Main|Calls)|JVM_|jni_|thread_native_entry$|(Java|VM)?Thread::(call_)?run$)/],
  ['[Node.js runtime]', /^node(js)?$/, /^(Builtins_|(v8|node)::)/],
  ['[Python interpreter]', /^(python[\d.]*[dt]?|pypy[\d.]*)$/, /^(_?Py[A-Z_]|py(main|run)_)/],
  ['[Ruby interpreter]', /^ruby[\d.-]*$/, /^(rb|ruby)_/],
  ['[PHP interpreter]', /^php(-fpm|-cgi)?[\d.]*$/, /^((zend|php)_|ZEND_|execute_ex)/],
  ['[.NET runtime]', /^(dotnet|coreclr|clrjit)$/],
  ['[Perl interpreter]', /^perl[\d.]*$/],
];
export const [GO_RUNTIME, OTHER_RUNTIME] = ['[Go runtime]', '[language runtime]'];

const WORK_NAMES = new Set([...[...ACTIVITIES, ...RUNTIMES].map(([name]) => name), GO_RUNTIME, OTHER_RUNTIME]);

/** Whether a frame's text is one of the names that are given here. */
export const isRuntimeWork = (text: string): boolean => WORK_NAMES.has(text);

export const activityOf = ({ name }: Pick<FunctionRow, 'name'>): string | undefined =>
  ACTIVITIES.find(([, functions]) => functions.test(name))?.[0];

/** The name of a frame's executable file, without its folder. */
export function fileLabelOf({ name, module }: FunctionRow): string {
  const path = module ?? startOfUnnamed(name)?.label ?? '';
  return path.slice(path.lastIndexOf('/') + 1);
}

/** The runtime whose native code this is, by its file or else by its name. */
export function runtimeOf(row: FunctionRow): string | undefined {
  const label = fileLabelOf(row).replace(/^lib|(\.so.*|@\w+)$/g, '');
  return RUNTIMES.find(([, files, functions]) => (label ? files.test(label) : functions?.test(row.name)))?.[0];
}
