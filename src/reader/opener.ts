// A process that opens, for one reader, the files that are closed to it, and those whose path a target supplied. It
// parses nothing, and gives out only programs, libraries, debug files, perf maps and source maps. The service cannot do
// this: an open may never return.
import '../base/no-debugger.js';
import { closeSync, readlinkSync, readSync } from 'node:fs';
import { codeOf } from '../base/errors.js';
import { ignoreGroupSignals } from '../base/side-process.js';
import { receiveDescriptors, sendDescriptors } from '../linux/descriptor-channel.js';
import { dieWithParent, keepOnlyCapabilities, TO_OPEN_FILES, withIdentity, withRights } from '../linux/privileges.js';
import {
  FILESYSTEM,
  type FilePlace,
  type FileStamp,
  filesystemOf,
  openRegular,
  stampOf,
} from '../linux/target-files.js';
import { CHANNEL, PERF_MAP_NAME } from './channels.js';

function isGivenOut(fd: number): boolean {
  const magic = Buffer.alloc(4);
  readSync(fd, magic, 0, magic.length, 0);
  const path = readlinkSync(`/proc/self/fd/${fd}`);
  return magic.toString('latin1') === '\x7fELF' || PERF_MAP_NAME.test(path) || path.endsWith('.map');
}

function open(handle: number, place: FilePlace): { fd: number; stamp?: FileStamp } {
  const { rights, runBy } = place;
  try {
    return { fd: rights ? withRights(rights, () => openRegular(handle, place)) : openRegular(handle, place) };
  } catch (error) {
    // Without `allow_other`, a user's FUSE mount refuses root too.
    if (!runBy || codeOf(error) !== 'EACCES' || filesystemOf(handle) !== FILESYSTEM.fuse) throw error;
    return withIdentity(runBy, () => {
      const fd = openRegular(handle, place);
      return { fd, stamp: stampOf(fd) };
    });
  } finally {
    dieWithParent();
  }
}

keepOnlyCapabilities(...TO_OPEN_FILES);
dieWithParent();
ignoreGroupSignals();
for (let request = receiveDescriptors(CHANNEL.opener); request; request = receiveDescriptors(CHANNEL.opener)) {
  const { fds } = request;
  try {
    const { fd, stamp } = open(fds[0], JSON.parse(request.note) as FilePlace);
    fds.push(fd);
    if (isGivenOut(fd)) sendDescriptors(CHANNEL.opener, JSON.stringify({ stamp }), [fd]);
    else sendDescriptors(CHANNEL.opener, 'ENOEXEC', []);
  } catch (error) {
    sendDescriptors(CHANNEL.opener, codeOf(error) ?? 'EINVAL', []);
  }
  for (const fd of fds) closeSync(fd);
}
