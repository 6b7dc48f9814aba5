import { execFileSync } from 'node:child_process';
import { readdirSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { scratch } from '../support/cli.js';
import { WORKLOADS } from '../support/recording.js';

export const DOTNET_ENVIRONMENT = { DOTNET_SYSTEM_GLOBALIZATION_INVARIANT: '1', DOTNET_EnableDiagnostics: '0' };

/** Compiles Shop.cs with an SDK's own compiler, which needs no project and no network. Returns the command that runs it. */
export function buildShop(dotnet) {
  const [root, folder] = [dirname(realpathSync(dotnet)), scratch()];
  const newest = (path) => join(root, path, readdirSync(join(root, path)).sort().at(-1));
  const runtime = newest('shared/Microsoft.NETCore.App');
  const references = readdirSync(runtime).filter((name) => /^System\..*\.dll$/.test(name));
  const options = ['-nologo', '-optimize', `-out:${folder}/Shop.dll`, `-lib:${runtime}`, `-reference:${references}`];
  execFileSync(dotnet, [join(newest('sdk'), 'Roslyn/bincore/csc.dll'), ...options, join(WORKLOADS, 'Shop.cs')], {
    env: { ...process.env, ...DOTNET_ENVIRONMENT },
    encoding: 'utf8',
  });
  const framework = { name: 'Microsoft.NETCore.App', version: runtime.replace(/.*\//, '') };
  writeFileSync(join(folder, 'Shop.runtimeconfig.json'), JSON.stringify({ runtimeOptions: { framework } }));
  return [dotnet, join(folder, 'Shop.dll')];
}

/** A whole command, with its environment. */
export function dotnetShop(dotnet, way) {
  return ['env', ...Object.entries(DOTNET_ENVIRONMENT).map((pair) => pair.join('=')), ...buildShop(dotnet), way];
}
