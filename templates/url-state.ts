import type { Parameter } from '../src/viewer/api.js';

export type Key = Parameter | 'search' | 'function' | 'zoom' | 'sort' | 'finding';

/** The whole view lives in the URL, so that a link, a reload and Back all work. */
export class UrlState {
  /** A page opened from disk keeps its state after the `#`. */
  constructor(
    private readonly part: 'search' | 'hash',
    private readonly onChange: () => void,
  ) {
    addEventListener('popstate', onChange);
  }

  get(key: Key): string {
    return this.parameters().get(key) ?? '';
  }

  /** An empty value removes its key. Typing replaces the history's last entry rather than adding one a letter. */
  set(changes: Partial<Record<Key, string>>, how: 'pushState' | 'replaceState' = 'pushState'): void {
    this.write(changes, how);
    this.onChange();
  }

  /** Changes the URL alone, for a change that leaves the view as it is. */
  write(changes: Partial<Record<Key, string>>, how: 'pushState' | 'replaceState'): void {
    const parameters = this.parameters();
    for (const [key, value] of Object.entries(changes)) {
      if (value) parameters.set(key, value);
      else parameters.delete(key);
    }
    const url = new URL(location.href);
    url[this.part] = parameters.toString().replaceAll('%3A', ':');
    if (url.href !== location.href) history[how](null, '', url);
  }

  /** These keys, where they are set. */
  pick(keys: readonly Key[]): [string, string][] {
    return keys.flatMap((key) =>
      this.parameters()
        .getAll(key)
        .filter(Boolean)
        .map((value): [string, string] => [key, value]),
    );
  }

  private parameters(): URLSearchParams {
    return new URLSearchParams(location[this.part].slice(1));
  }
}
