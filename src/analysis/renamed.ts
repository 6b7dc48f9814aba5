// Stored frames that lack a name or a line can be given them later, by their build id and address.

import type { CallTree } from '../profile/call-tree.js';
import { copyStacks, moveAmounts, type Places } from '../profile/copy-tree.js';
import { type FunctionRow, type OriginRow, startOfUnnamed } from '../profile/frames.js';
import { type Profile, reshaped } from '../profile/profile.js';

/** The frames at one address, outermost first. */
export type Chain = { row: FunctionRow; line: number }[];

/** The frames of one executable file that a debug file could improve. */
export interface Lack {
  /** It is absent if the file has none, or if version 1 of the store had two files of its name. */
  buildId?: string;
  path: string;
  addresses: Set<number>;
  /** The weight of the stacks that end in one of its frames, and then that of those which end in one without a name. */
  weight: number;
  unnamedWeight: number;
  hasUnnamed: boolean;
}

export const mayGainLines = ({ buildId, file, isInlined }: OriginRow): boolean =>
  buildId !== undefined && !file && !isInlined;

/** Without its address, an unnamed frame still has its function's start, which gives a name and no more. */
function siteOf({ frames }: CallTree, id: number, buildIds: Profile['buildIds']) {
  const row = frames.originRowOf(id);
  const start = row.kind === 'unnamed' ? startOfUnnamed(frames.rowOf(id).name) : undefined;
  const address = frames.addressOf(id);
  if (!start && !(mayGainLines(row) && address > 0)) return undefined;
  const path = row.module ?? start?.label ?? '';
  const buildId = row.buildId ?? ((!row.module && Object.hasOwn(buildIds, path) && buildIds[path]) || undefined);
  return {
    buildId,
    path,
    address: address || (start?.address ?? 0),
    isExact: address > 0,
    isUnnamed: start !== undefined,
  };
}

/** Gives, by frame id, the weight of the stacks that end in the frame. It is -1 for a frame that no node has. */
function selvesByFrame(tree: CallTree): Float64Array {
  const selves = new Float64Array(tree.frames.size).fill(-1);
  for (let node = 1; node < tree.size; node++) {
    const id = tree.nameIdOf(node);
    selves[id] = Math.max(0, selves[id]) + tree.selfOf(node);
  }
  return selves;
}

/** Lists the files that a debug file could improve, heaviest first. */
export function lacksOf({ tree, wakes, buildIds }: Profile): Lack[] {
  const lacks = new Map<string, Lack>();
  for (const each of wakes ? [tree, wakes.wakers] : [tree]) {
    if (each.frames.isPlain && !each.names.some((name) => name.includes('+0x'))) continue;
    selvesByFrame(each).forEach((weight, id) => {
      const site = weight >= 0 && siteOf(each, id, buildIds);
      if (!site) return;
      const { buildId, path, address, isUnnamed } = site;
      const lack = lacks.get(buildId ?? path) ?? {
        buildId,
        path,
        addresses: new Set(),
        weight: 0,
        unnamedWeight: 0,
        hasUnnamed: false,
      };
      lacks.set(buildId ?? path, lack);
      lack.addresses.add(address);
      lack.weight += weight;
      lack.unnamedWeight += isUnnamed ? weight : 0;
      lack.hasUnnamed ||= isUnnamed;
    });
  }
  return [...lacks.values()].sort((a, b) => b.weight - a.weight);
}

/** `chains` are by build id, and then by address. */
export function renamed<P extends Profile>(profile: P, chains: Map<string, Map<number, Chain | undefined>>): P {
  return reshaped(profile, (source, target): Places => {
    const { frames } = target;
    const functionIds = new Map<FunctionRow, number>();
    const framesFor = (id: number): number[] => {
      const site = siteOf(source, id, profile.buildIds);
      const chain = site?.buildId && chains.get(site.buildId)?.get(site.address);
      if (!site || !chain) return [frames.adopt(source.frames, id)];
      const { module, isRuntime, name } = source.frames.rowOf(id);
      return (site.isExact ? chain : chain.slice(0, 1)).map(({ row, line }, depth) => {
        // A function that had a name keeps it, as the debug file may know it by another.
        const own = {
          ...row,
          name: depth === 0 && !site.isUnnamed ? name : row.name,
          module,
          isRuntime,
          buildId: site.buildId,
        };
        const functionId = functionIds.get(row) ?? frames.internRow(own);
        if (depth > 0) functionIds.set(row, functionId);
        return site.isExact
          ? frames.placeIn(functionId, line, depth === chain.length - 1 ? site.address : 0)
          : functionId;
      });
    };
    return moveAmounts(source, target, copyStacks(source, target, framesFor));
  });
}
