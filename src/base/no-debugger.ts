// Every program of ours imports this first. Node answers SIGUSR1 by opening its debugger on a port, through which any
// local user could run code as us, and many daemons are sent that signal to reopen their logs.

/** A signal that came while Node was starting has been acted on by then. */
const RECHECK_MS = 500;

/** A listener takes the place of Node's handler. Unlike ignoring the signal, it is not handed down to a command. */
process.on('SIGUSR1', () => {});

async function closeDebugger(): Promise<void> {
  const { close, url } = await import('node:inspector');
  if (url()) close();
}

const isAskedFor = /--inspect/.test(`${process.execArgv} ${process.env.NODE_OPTIONS}`);
if (process.features.inspector && !isAskedFor) {
  void closeDebugger();
  setTimeout(closeDebugger, RECHECK_MS).unref();
}
