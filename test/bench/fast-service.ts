// Runs the service at the sample rate of a host with more cores than this one has, which its settings do not allow.
import { availableParallelism } from 'node:os';
import { Service } from '../../src/agent/service.js';
import { loadSettings, withOutputDir } from '../../src/config/settings.js';
import { keepOneCHeap } from '../../src/linux/c-heap.js';

const [cores, file, folder] = process.argv.slice(2);
const settings = withOutputDir(loadSettings(file), folder);
settings.general.sample_period *= availableParallelism() / Number(cores);
keepOneCHeap();
const service = new Service({ readSettings: () => settings, pids: [] });
process.on('SIGTERM', () => service.stop());
service.run().finally(() => process.exit());
