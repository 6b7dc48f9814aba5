import { fstatSync } from 'node:fs';
import { Failure } from '../../base/errors.js';
import { ElfFile, unlessMalformed } from '../../elf/elf-file.js';
import type { BpfLink, BpfObject } from '../../linux/bpf-object.js';
import { OpenFile } from '../../linux/target-files.js';
import { watchLife } from '../../processes/family.js';
import { codeMappingsOf, openMapping } from '../../processes/mappings.js';
import { allocatorFunctionsOf, isKilledByReturnProbes } from './allocators.js';

/** One process with uprobes on its allocators. */
export class WatchedProcess {
  readonly isAlive: () => boolean;
  private readonly links: BpfLink[] = [];
  private readonly seenFiles = new Set<string>();
  private readonly seenMappings = new Set<string>();

  constructor(
    readonly pid: number,
    private readonly object: BpfObject,
    private readonly returnProgram: string,
  ) {
    this.isAlive = watchLife(pid);
  }

  /** Attaches to the files that the process has mapped since the last call. Fails if it must be left alone. */
  followMappings(): void {
    const fresh = codeMappingsOf(this.pid).filter(({ start, path }) => !this.seenMappings.has(`${start} ${path}`));
    for (const { start, path } of fresh) this.seenMappings.add(`${start} ${path}`);
    this.attachAll(fresh.flatMap((mapping) => openMapping(this.pid, mapping)?.file ?? []));
  }

  /** Attaches to files that the process is about to map. */
  anticipate(paths: string[]): void {
    this.attachAll(paths.flatMap((path) => OpenFile.open(path) ?? []));
  }

  /** One at a time, as the kernel takes them. */
  async detach(): Promise<void> {
    for (const link of this.links.splice(0).reverse()) await link.close();
  }

  private attachAll(files: OpenFile[]): void {
    try {
      if (isKilledByReturnProbes(this.pid))
        throw new Failure('on this kernel, its seccomp filter could kill it for that');
      const elves = files.map((file) => unlessMalformed(() => new ElfFile(file)));
      // Go moves its stacks, and dies of the return address that a probe leaves on one.
      if (elves.some((elf) => elf?.isGo)) throw new Failure('it is a Go program, which return probes would crash');
      for (const [index, elf] of elves.entries()) if (elf) this.attach(files[index], elf);
    } finally {
      for (const file of files) file.close();
    }
  }

  private attach({ fd }: OpenFile, elf: ElfFile): void {
    const { dev, ino } = fstatSync(fd, { bigint: true });
    if (this.seenFiles.has(`${dev} ${ino}`)) return;
    this.seenFiles.add(`${dev} ${ino}`);
    for (const { fileOffset, program, allocates } of unlessMalformed(() => allocatorFunctionsOf(elf)) ?? []) {
      // The return probe comes first: a call seen to begin but never to end would hide all those below it.
      if (allocates) {
        this.links.push(
          this.object.program(this.returnProgram).attachToFunction(this.pid, fd, fileOffset, { atReturn: true }),
        );
      }
      this.links.push(this.object.program(program).attachToFunction(this.pid, fd, fileOffset));
    }
  }
}
