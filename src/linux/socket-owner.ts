// Who is at the other end of a TCP connection on this host. See proc_net(5).
import { createReadStream } from 'node:fs';
import { isIPv4, type Socket } from 'node:net';
import { createInterface } from 'node:readline';

const COLUMN = { local: 1, remote: 2, uid: 7, inode: 9 };
const IPV6_LOOPBACK = '00000000000000000000000001000000';
/** An IPv6 socket shows an IPv4 address after this prefix. */
const MAPPED_PREFIX = '0000000000000000FFFF0000';
/** The kernel may skip a line while other connections come and go. */
const MAX_READS = 3;

/** A loopback address and a port as the kernel's tables spell them, or nothing for any other address. */
function loopbackEnd(address = '', port = 0): string | undefined {
  const ipv4 = address.replace(/^::ffff:/, '');
  const portText = port.toString(16).padStart(4, '0').toUpperCase();
  if (address === '::1') return `${IPV6_LOOPBACK}:${portText}`;
  if (!isIPv4(ipv4) || !ipv4.startsWith('127.')) return undefined;
  return `${Buffer.from(ipv4.split('.').map(Number).reverse()).toString('hex').toUpperCase()}:${portText}`;
}

async function ownerIn(table: string, local: string, remote: string): Promise<number | undefined> {
  const input = createReadStream(`/proc/self/net/${table}`);
  try {
    for await (const line of createInterface({ input })) {
      if (!line.includes(local)) continue;
      const fields = line.replaceAll(MAPPED_PREFIX, '').trim().split(/ +/);
      // A socket that its program has closed has no inode, and shows root as its owner.
      if (fields[COLUMN.local] === local && fields[COLUMN.remote] === remote && fields[COLUMN.inode] !== '0')
        return Number(fields[COLUMN.uid]);
    }
  } catch {
    // The host has no IPv6, or is not Linux.
  } finally {
    input.destroy();
  }
  return undefined;
}

/** The user who made the client's end of a loopback connection. There is none for any other connection. */
export async function loopbackUserOf(socket: Socket): Promise<number | undefined> {
  const client = loopbackEnd(socket.remoteAddress, socket.remotePort);
  const server = loopbackEnd(socket.localAddress, socket.localPort);
  for (let reads = 0; client && server && reads < MAX_READS && !socket.destroyed; reads++) {
    const uid = (await ownerIn('tcp', client, server)) ?? (await ownerIn('tcp6', client, server));
    if (uid !== undefined) return uid;
  }
  return undefined;
}
