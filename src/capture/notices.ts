import { readU64 } from '../base/byte-cursor.js';
import { messageOf } from '../base/errors.js';
import { log } from '../base/log.js';
import { ENDING, NAME_BYTES, NOTICE, NOTICE_TYPE, PROGRAM, readText } from '../linux/records.js';
import { RingBuffer } from '../linux/ring-buffer.js';
import { fileFactsAt } from '../linux/shared-maps.js';
import type { CodeFiles } from '../symbolize/code-files.js';
import { mappedFileInProcess } from '../symbolize/mapped-files.js';
import type { ProcessCode } from '../symbolize/process-code.js';
import { runtimeFrameAt } from '../symbolize/runtime-code.js';
import type { Handles } from '../targets/handles.js';
import type { Process, ProcessTable } from '../targets/process-table.js';
import type { Kernel } from './kernel.js';
import type { Ending } from './lives.js';

interface Listener {
  onProcess(process: Process): void;
  onExit(process: Process, ending: Ending): void;
  /** Something is filling up that a drain would relieve. */
  onCrowding(): void;
  onSamplesFilling(): void;
}

/** Acts at once on what the probes meet for the first time, since a process may be gone long before the swap. */
export class Notices {
  private readonly ring: RingBuffer;

  constructor(
    kernel: Kernel,
    private readonly handles: Handles,
    private readonly processes: ProcessTable,
    private readonly files: CodeFiles,
    private readonly processCode: ProcessCode,
    private readonly listener: Listener,
  ) {
    this.ring = new RingBuffer(kernel.map('notices').fd, kernel.sizes.notices, (notice) => {
      try {
        this.handle(notice);
      } catch (error) {
        log.error(`cannot read a process or one of its files: ${messageOf(error)}`, 'notice');
      }
    });
  }

  /** Returns how many there were. */
  consume(): number {
    return this.ring.consume();
  }

  close(): void {
    this.ring.close();
  }

  private handle(notice: Buffer): void {
    const tid = notice.readUInt32LE(NOTICE.tid);
    const process = () =>
      Object.assign(this.processes.at(notice, NOTICE.process), { uid: notice.readUInt32LE(NOTICE.uid) });
    switch (notice.readUInt32LE(NOTICE.type)) {
      case NOTICE_TYPE.process: {
        const announced = this.processes.announced(notice, NOTICE.process, {
          hostPid: notice.readUInt32LE(NOTICE.host_pid),
          uid: notice.readUInt32LE(NOTICE.uid),
          comm: readText(notice, NOTICE.name, NAME_BYTES),
          isKernelThread: notice.readUInt32LE(NOTICE.is_kernel_thread) !== 0,
          cgroupSources: [tid, notice.readUInt32LE(NOTICE.cgroup_peer)],
          origin: {
            version: readU64(notice, NOTICE.program + PROGRAM.version),
            beganNs: readU64(notice, NOTICE.program + PROGRAM.began_ns),
            hasParentsProgram: notice[NOTICE.program + PROGRAM.is_also_parents] !== 0,
            hasParentsCgroups: notice.readUInt32LE(NOTICE.cgroup_peer) !== 0,
          },
        });
        if (announced.describing) void announced.describing.then(() => this.listener.onProcess(announced));
        else this.listener.onProcess(announced);
        break;
      }
      case NOTICE_TYPE.file: {
        const name = readText(notice, NOTICE.name, NOTICE.bytes - NOTICE.name);
        const range = { tid, start: readU64(notice, NOTICE.start), end: readU64(notice, NOTICE.end) };
        const mappedFile = mappedFileInProcess(this.handles, process(), fileFactsAt(notice, NOTICE.file), name, range);
        if (process().isExcluded && !process().describing) this.files.passOver(mappedFile.facts.id);
        else this.files.meet(mappedFile);
        if (this.files.isCrowded) this.listener.onCrowding();
        break;
      }
      case NOTICE_TYPE.inspect:
        void this.processCode.inspect(process(), tid);
        break;
      case NOTICE_TYPE.code:
        this.processCode.codeOf(process())?.prefetch(runtimeFrameAt(notice, NOTICE.frame), true);
        break;
      case NOTICE_TYPE.names:
        this.processCode
          .codeOf(process())
          ?.takeNames(runtimeFrameAt(notice, NOTICE.frame), notice.subarray(NOTICE.bytes));
        break;
      case NOTICE_TYPE.exit:
        this.listener.onExit(process(), {
          timeNs: readU64(notice, NOTICE.ending + ENDING.time_ns),
          status: notice.readUInt32LE(NOTICE.ending + ENDING.status),
          isOutOfMemory: notice.readUInt32LE(NOTICE.ending + ENDING.is_out_of_memory) !== 0,
        });
        break;
      case NOTICE_TYPE.samples_filling:
        this.listener.onSamplesFilling();
        break;
      case NOTICE_TYPE.side_filling:
        this.listener.onCrowding();
    }
  }
}
