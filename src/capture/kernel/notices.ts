import { readU64 } from '../../base/byte-cursor.js';
import { messageOf } from '../../base/errors.js';
import { log } from '../../base/log.js';
import { FRAME, NAME_BYTES, NOTICE, NOTICE_TYPE, readText } from '../../linux/records.js';
import { RingBuffer } from '../../linux/ring-buffer.js';
import type { CodeFiles } from '../code/code-files.js';
import type { ProcessCode } from '../code/process-code.js';
import type { Process, ProcessTable } from '../process-table.js';
import type { Kernel } from './kernel.js';

interface Listener {
  onProcess(process: Process): void;
  onRuntime(): void;
  /** Something is filling up that a drain would relieve. */
  onCrowding(): void;
}

/** Acts at once on what the probes meet for the first time, since a process may be gone long before the swap. */
export class Notices {
  private readonly ring: RingBuffer;

  constructor(
    kernel: Kernel,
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

  consume(): void {
    this.ring.consume();
  }

  close(): void {
    this.ring.close();
  }

  private handle(notice: Buffer): void {
    const tid = notice.readUInt32LE(NOTICE.tid);
    const process = () => this.processes.at(notice, NOTICE.process);
    switch (notice.readUInt32LE(NOTICE.type)) {
      case NOTICE_TYPE.process: {
        const comm = readText(notice, NOTICE.name, NAME_BYTES);
        const cgroupSources = [tid, notice.readUInt32LE(NOTICE.cgroup_peer)];
        const hostPid = notice.readUInt32LE(NOTICE.host_pid);
        this.listener.onProcess(this.processes.announced(notice, NOTICE.process, hostPid, comm, cgroupSources));
        break;
      }
      case NOTICE_TYPE.file: {
        const id = readU64(notice, NOTICE.frame + FRAME.where);
        const name = readText(notice, NOTICE.name, NOTICE.bytes - NOTICE.name);
        this.files.announced(id, name, process(), tid, readU64(notice, NOTICE.start), readU64(notice, NOTICE.end));
        if (this.files.isCrowded) this.listener.onCrowding();
        break;
      }
      case NOTICE_TYPE.inspect:
        if (this.processCode.inspect(process())) this.listener.onRuntime();
        break;
      case NOTICE_TYPE.code:
        this.processCode.prepare(process(), notice, NOTICE.frame);
        break;
      case NOTICE_TYPE.side_filling:
        this.listener.onCrowding();
    }
  }
}
