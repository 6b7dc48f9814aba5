// Folded text has no place for its kind, so a file of ours ends in a comment that gives it. The comment has a count of 0,
// so a tool that knows no comments takes it for a stack with no weight.
import { guessedKind } from '../analysis/sample-weight.js';
import { KINDS, TYPE_NAMES, type TypeName } from '../profile/kinds.js';
import type { Profile } from '../profile/profile.js';

const commentFor = (kind: TypeName): string => `# stackprobe kind=${kind} unit=${KINDS[kind].unit} 0`;

/** Gives the comment that states a profile's kind. On-CPU time needs none where its counts show the sampling period. */
export function kindLineOf({ kind, tree }: Pick<Profile, 'kind' | 'tree'>): string {
  return !kind || tree.total === 0 || (kind === 'oncpu' && guessedKind(tree) === kind) ? '' : `${commentFor(kind)}\n`;
}

export function kindInComment(comment: string): TypeName | undefined {
  const words = comment.replace(/\s+/g, ' ');
  return TYPE_NAMES.find((kind) => commentFor(kind) === words);
}
