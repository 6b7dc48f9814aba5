import koffi from 'koffi';

let demangle: ((name: string, buffer: null, length: null, status: null) => string | null) | null | undefined;

function load(): typeof demangle {
  try {
    // The `!` has koffi free the result once it is copied.
    return koffi.load('libstdc++.so.6').func('__cxa_demangle', 'str!', ['str', 'void *', 'void *', 'void *']);
  } catch {
    return null;
  }
}

/** The C++ runtime's reading of a name. Its time and memory are unbounded: a name can double at each back reference. */
export function cxaDemangle(name: string): string | undefined {
  if (demangle === undefined) demangle = load();
  return demangle?.(name, null, null, null) ?? undefined;
}
