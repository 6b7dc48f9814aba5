import { execFileSync } from 'node:child_process';
import { chmodSync, existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { REPO, scratch } from '../support/cli.js';

const SOURCES = join(REPO, 'test/workloads/java');

export function jdkAt(home) {
  let classes = '';
  return {
    home,
    javac: join(home, 'bin/javac'),
    /** The major version, or 0 if the JDK is missing. */
    version: existsSync(join(home, 'release'))
      ? Number(/JAVA_VERSION="(?:1\.)?(\d+)/.exec(readFileSync(join(home, 'release'), 'utf8'))[1])
      : 0,
    /** The folder of the compiled workloads. */
    get classes() {
      if (classes) return classes;
      classes = scratch();
      chmodSync(classes, 0o755);
      const sources = readdirSync(SOURCES).filter((name) => name.endsWith('.java'));
      if (this.version >= 22) sources.push('../java-22/Callback.java');
      execFileSync(this.javac, ['-d', classes, ...sources], { cwd: SOURCES });
      return classes;
    },
    command(...args) {
      return [join(home, 'bin/java'), '-XX:-UsePerfData', '-cp', this.classes, ...args];
    },
  };
}

/** Debian's JDK, or those whose folders STACKPROBE_TEST_JDKS lists, with colons between. */
export const JDKS = (process.env.STACKPROBE_TEST_JDKS ?? '/usr/lib/jvm/default-java').split(':').map(jdkAt);

/** Matches a stack of Deep.java from the thread's entry, with all 300 levels or as many as lead to its leaf. */
export const WHOLE_DEEP = {
  toString: () => 'the whole recursion',
  test(stack) {
    const methods = stack.match(/(?<=;demo\.Deep\.)\w+(?=_\[j\])/g) ?? [];
    const levels = methods.filter((name) => name.length === 1).join('');
    const isDeepEnough = levels.length === 300 || !methods.includes('work');
    return NAMED.test(stack) && methods[0] === 'main' && 'abc'.repeat(100).startsWith(levels) && isDeepEnough;
  },
};

export const NAMED = /^(?!.*\[(truncated|unknown)\])/;

/** The launcher's thread keeps the program's name. The JVM's own threads have it too, until they name themselves. */
export const MAIN_THREAD = /;\[Thread\]java(?!.*;(java_start|thread_native_entry);)/;
