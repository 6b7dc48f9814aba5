import { type Command, Option } from 'commander';
import type { Filter } from '../analysis/filter.js';
import { detailFor, FRAME_CHOICES, type Shape, shaped } from '../analysis/shape.js';
import { UsageError } from '../base/errors.js';
import { log } from '../base/log.js';
import type { Settings } from '../config/settings.js';
import { hasIdleWaits, KINDS, type TypeName } from '../profile/kinds.js';
import type { Profile } from '../profile/profile.js';
import type { LateNames } from '../symbolize/debug-files/late-names.js';
import { addPid } from './arguments.js';

export interface FilterOptions extends Omit<Filter, 'pids'> {
  pid?: number[];
}

export interface ViewOptions extends Shape {
  debugDir?: string[];
}

export const collect = (text: string, earlier: string[] = []): string[] => [...earlier, text];

export function defineFilterOptions(command: Command): Command {
  return command
    .option(
      '--service <name>',
      'only this service; in any name, * stands for anything, and any filter may be repeated',
      collect,
    )
    .option('--namespace <name>', 'only this Kubernetes namespace', collect)
    .option('--pod <name>', 'only this Pod', collect)
    .option('--container <name>', 'only this container', collect)
    .option('--comm <name>', 'only processes of this name', collect)
    .option('--pid <pid>', 'only this process', addPid);
}

export const defineDebugDir = (command: Command): Command =>
  command.option(
    '--debug-dir <dir>',
    'name frames from the debug files there, found by build id; may be repeated',
    collect,
  );

export const defineOwn = (command: Command): Command =>
  command.option(
    '--own <pattern>',
    'what is your own code, by a part of its function, package or path; may be repeated',
    collect,
  );

export function defineViewOptions(command: Command): Command {
  command.addOption(
    new Option(
      '--frames <which>',
      "user drops the kernel's and the runtime's frames, and own ends each stack in your code",
    ).choices(FRAME_CHOICES),
  );
  defineOwn(command)
    .option('--lines', 'one frame for each source line')
    .option('--focus <function>', 'only the stacks that hold this function')
    .option('--wakers', 'show who ended each long wait, in offcpu and io')
    .option('--hide-idle', 'leave out the offcpu waits of threads that had nothing to do')
    .addOption(
      new Option('--group <by>', 'what each root stands for (default: process)').choices(['process', 'service']),
    );
  return defineDebugDir(command);
}

export const shapeOf = ({ frames, own, lines, focus, wakers, group }: ViewOptions): Shape => ({
  frames,
  own,
  lines,
  focus,
  wakers,
  group,
});

export function filterOf({ service, namespace, pod, container, comm, pid, hideIdle }: FilterOptions): Filter {
  return { service, namespace, pod, container, comm, pids: pid, hideIdle };
}

export function checkKind({ hideIdle, wakers }: FilterOptions & ViewOptions, kind: TypeName | undefined): void {
  if (hideIdle && !hasIdleWaits(kind)) throw new UsageError('--hide-idle needs --type offcpu, wall or tasks');
  if (wakers && !(kind && KINDS[kind].countsWaits)) throw new UsageError('--wakers needs --type offcpu or --type io');
}

/** Debug files are read by a helper that only Linux has. */
export async function lateNamesFor(
  settings: Settings,
  options: ViewOptions & { output?: string },
): Promise<LateNames | undefined> {
  const { debugDir, focus, output } = options;
  if (process.platform !== 'linux' && debugDir) throw new UsageError('--debug-dir works only on Linux');
  if (process.platform !== 'linux') return undefined;
  const [{ LateNames }, { nameSourcesOf }] = [
    await import('../symbolize/debug-files/late-names.js'),
    await import('../symbolize/debug-files/sources.js'),
  ];
  const wantsAllLines = Boolean(debugDir ?? focus ?? detailFor(options, output).places);
  return new LateNames(nameSourcesOf(settings, debugDir), undefined, wantsAllLines);
}

/** Says so where a view that was asked for has nothing to show. */
export function warnOfEmptyViews(profile: Profile, options: ViewOptions): void {
  const { tree, wakes } = profile;
  const { lines, wakers, focus } = options;
  if (tree.total === 0) return;
  // Folded text that was written with its lines has them in its names.
  if (lines && !tree.names.some((name, id) => tree.frames.lineOf(id) > 0 || /:\d+\)(_\[\w+\])?$/.test(name))) {
    log.warn('no frame has a line: native code needs debug information, and folded text and old windows keep none');
  }
  if (wakers && !wakes?.count) {
    log.warn(
      wakes
        ? 'no wait as long as offcpu.long_wait_ms ended here, so there are no wakers'
        : 'this source keeps no wakers',
    );
  }
  if (focus && shaped(profile, shapeOf(options)).tree.total === 0)
    log.warn(`no stack holds ${focus}; give the name whole, as top shows it`);
}
