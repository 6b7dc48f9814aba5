import type { BpfProgram } from '../../linux/bpf-object.js';
import { SampledEvent } from '../../linux/perf-events.js';

/** A sampled perf event whose period can change while it runs. */
export class Sampler {
  private running?: SampledEvent;
  private period = 0;

  constructor(
    private readonly program: BpfProgram,
    private readonly event: ConstructorParameters<typeof SampledEvent>[1],
  ) {}

  /** A new event first fires a whole period after it starts, so the brief overlap counts nothing twice. */
  sampleEvery(period: number): void {
    if (period === this.period) return;
    const next = new SampledEvent(this.program, this.event, period);
    try {
      next.followCpus();
    } catch (error) {
      void next.close();
      throw error;
    }
    void this.running?.close();
    this.running = next;
    this.period = period;
  }

  followCpus(): void {
    this.running?.followCpus();
  }

  async close(): Promise<void> {
    await this.running?.close();
  }
}
