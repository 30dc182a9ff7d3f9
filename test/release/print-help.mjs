// Prints the help of every command of a build, as JSON by the command's words. Its argument is the build's main.js.
// A process for each command would take ten times as long, so main.js is loaded again with other arguments.
import { pathToFileURL } from 'node:url';

const main = process.argv[2];
const write = process.stdout.write;
const helps = {};

async function visit(words) {
  let help = '';
  process.argv = [process.execPath, main, ...words, '--help'];
  process.stdout.write = (text) => {
    help += text;
    return true;
  };
  await import(`${pathToFileURL(main)}?${words.join('+')}`);
  process.stdout.write = write;
  helps[['evert', ...words].join(' ')] = help;
  const listed = help.split('\nCommands:\n')[1] ?? '';
  for (const [, word] of listed.matchAll(/^ {2}([a-z][\w-]*)/gm)) if (word !== 'help') await visit([...words, word]);
}

process.stdout.setMaxListeners(0);
await visit([]);
console.log(JSON.stringify(helps));
