// A process that follows a container's own clues to its name. They may lead to a user's folder, which may be hung.
import '../../base/no-debugger.js';
import { answerParent } from '../../base/side-process.js';
import { type ContainerSought, RuntimeFiles } from './runtime-files.js';

answerParent(async ({ root, sought }: { root: string; sought: ContainerSought }) =>
  new RuntimeFiles(root).namesOf(sought),
);
