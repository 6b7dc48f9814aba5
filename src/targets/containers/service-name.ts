import type { Place } from './containers.js';

/** `namespace/container`, else the container, else the systemd service without its ending, else the program. */
export function serviceName({ namespace, container, unit, isMachine }: Place, program: string): string {
  const local = unit?.replace(/\.service$/, '') || program;
  if (!container) return local;
  if (isMachine) return `${container}/${local}`;
  return namespace ? `${namespace}/${container}` : container;
}
