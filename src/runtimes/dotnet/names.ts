// The C# compiler's names for lambdas, local functions and state machines hold numbers that change with any edit to their
// class. These are spelled after the method that they were written in. By Roslyn's GeneratedNames.cs.
import type { MethodName } from './metadata.js';

const GENERATED = /^<(.+)>(?:b__(?:\d+_)?(\d+)|g__(.+)\|[\d_]+|\$|d(?:__\d+)?)$/;
const CLOSURE = /^<>c(__|$|`)/;
const STATE_MACHINE = /^(<.+>d(?:__\d+)?)(`\d+)?$/;
const MAX_NESTING = 8;
const MAX_TYPE_PARAMETERS = 32;

function sourceName(name: string, depth = 0): string {
  const [, outer, lambda, local] = (depth < MAX_NESTING && GENERATED.exec(name)) || [];
  return outer ? [sourceName(outer, depth + 1), lambda && `lambda${lambda}`, local].filter(Boolean).join('.') : name;
}

function withParameters(type: string): string {
  return type.replace(/`(\d+)$/, (_, digits: string) => {
    const count = Math.min(Number(digits), MAX_TYPE_PARAMETERS);
    return `<${count === 1 ? 'T' : Array.from({ length: count }, (_, index) => `T${index + 1}`)}>`;
  });
}

export function readableName({ types, method }: MethodName): string {
  const [, machine] = STATE_MACHINE.exec(types.at(-1) ?? '') ?? [];
  const owners = types.slice(0, machine ? -1 : undefined).filter((type) => !CLOSURE.test(type));
  const inMachine = method === 'MoveNext' ? [] : [method.replace(/^.+\.(?=\w)/, '')];
  return [...owners.map(withParameters), sourceName(machine ?? method), ...(machine ? inMachine : [])].join('.');
}
