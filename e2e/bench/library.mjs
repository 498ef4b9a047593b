// Runs one command under sandbox-runtime for each line of input, drops its output, and prints its status.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

const [library, command] = process.argv.slice(1);
const { SandboxManager } = await import(library);
await SandboxManager.initialize(JSON.parse(readFileSync(`${process.env.HOME}/.srt-settings.json`)));

async function run() {
  const child = spawn(await SandboxManager.wrapWithSandbox(command), { shell: true, stdio: ['ignore', 'pipe', 'inherit'] });
  child.stdout.resume();
  const [status] = await once(child, 'close');
  SandboxManager.cleanupAfterCommand();
  console.log(String(status));
}

await once(createInterface(process.stdin).on('line', run), 'close');
await SandboxManager.reset();
