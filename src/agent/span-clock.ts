import { log } from '../base/log.js';
import { localZone } from '../profile/local-time.js';
import type { Span } from '../profile/profile.js';

/** A smaller change than this is a clock that is being slewed, and is no step. */
const MIN_STEP_MS = 1000;

const wallClockOffsetMs = (): number => Date.now() - performance.now();

/** Gives aggregations their times. Each is as long as the time that passed, even if the clock was set meanwhile. */
export class SpanClock {
  private fromMs = Date.now();
  private offsetMs = wallClockOffsetMs();

  /** Gives the span from the end of the last one until this time. */
  spanUntil(untilMs: number): Span {
    const offsetMs = wallClockOffsetMs();
    const stepMs = Math.round(offsetMs - this.offsetMs);
    const [oldZone, zone] = [localZone(this.fromMs), localZone(untilMs)];
    if (zone !== oldZone) log.info(`local time changed from ${oldZone} to ${zone}; SVG names follow it`);
    if (Math.abs(stepMs) >= MIN_STEP_MS) {
      const step = `${stepMs < 0 ? 'back' : 'forward'} by ${Math.round(Math.abs(stepMs) / 1000)} s`;
      log.warn(`the clock stepped ${step}; profiles carry on under the new time`, 'clock step');
      this.fromMs += stepMs;
    }
    const span = { fromMs: Math.min(this.fromMs, untilMs), untilMs };
    this.fromMs = untilMs;
    this.offsetMs = offsetMs;
    return span;
  }
}
