import { KINDS, type Kind, type TypeName } from './kinds.js';

/** `samples` is for folded text from elsewhere. */
export type Unit = Kind['unit'] | 'samples';

const STEPS: Record<Kind['unit'], [size: number, symbol: string][]> = {
  microseconds: [
    [3600e6, 'h'],
    [1e6, 's'],
    [1e3, 'ms'],
    [1, 'µs'],
  ],
  bytes: [
    [2 ** 40, 'TiB'],
    [2 ** 30, 'GiB'],
    [2 ** 20, 'MiB'],
    [2 ** 10, 'KiB'],
    [1, 'B'],
  ],
};

export function unitOf(kind: TypeName | undefined): Unit {
  return kind ? KINDS[kind].unit : 'samples';
}

/**
 * Writes a number with thousands separators. `toLocaleString` would load several megabytes of locale data into the
 * service.
 */
export function formatCount(count: number): string {
  const [whole, fraction] = String(Number(Math.abs(count) < 1 ? count.toPrecision(3) : count.toFixed(2))).split('.');
  return whole.replace(/\B(?=(\d{3})+$)/g, ',') + (fraction ? `.${fraction}` : '');
}

export function formatValue(value: number, unit: Unit): string {
  if (unit === 'samples') return `${formatCount(value)} ${Math.abs(value) === 1 ? 'sample' : 'samples'}`;
  const [size, symbol] = STEPS[unit].find(([step]) => Math.abs(value) >= step) ?? STEPS[unit][STEPS[unit].length - 1];
  const scaled = value / size;
  if (size === 1e3 && Math.abs(scaled) >= 999.95) return formatValue(Math.sign(value) * 1e6, unit);
  return `${scaled.toFixed(size === 1 || Math.abs(scaled) >= 1000 ? 0 : Math.abs(scaled) >= 100 ? 1 : 2)} ${symbol}`;
}

export function formatShare(part: number, whole: number): string {
  return `${(whole > 0 ? (100 * part) / whole : 0).toFixed(2)}%`;
}

/** Puts a plus before a formatted value that is above zero. */
export function signed(value: number, formatted: string): string {
  return value > 0 ? `+${formatted}` : formatted;
}

/** What a timeline plots: cores or waiting threads, bytes a second, or for a level its bytes. */
export function rateOf(kind: TypeName, weight: number, overMs: number): number {
  if (KINDS[kind].isLevel) return weight;
  if (overMs <= 0) return 0;
  return KINDS[kind].unit === 'bytes' ? (weight * 1000) / overMs : weight / 1000 / overMs;
}

export function formatRate(kind: TypeName, rate: number): string {
  const { unit, isLevel, countsWaits } = KINDS[kind];
  if (unit === 'bytes') return formatValue(rate, unit) + (isLevel ? '' : '/s');
  return `${rate.toFixed(rate >= 100 ? 0 : rate > 0 && rate < 0.1 ? 3 : 2)} ${kind === 'tasks' ? kind : countsWaits ? 'threads' : 'cores'}`;
}
