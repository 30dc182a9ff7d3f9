// Installs the packages if they are out of date, and runs `build` or the script that its argument names.
// It is plain JavaScript because tsx may be missing.
import { execSync } from 'node:child_process';
import { statSync } from 'node:fs';

const script = process.argv[2] ?? 'build';
const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const installed = changedAt('node_modules/.package-lock.json') >= changedAt('package-lock.json');

// Every native module that we use ships prebuilt, so no install script needs to run.
if (!installed) execSync('npm ci --include=dev --ignore-scripts', { stdio: ['ignore', 2, 2] });
if (!process.env.EVERT_SKIP_BUILD) execSync(`npm run --silent ${script}`, { stdio: ['ignore', 2, 2] });
