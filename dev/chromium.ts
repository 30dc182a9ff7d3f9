import { type Browser, chromium } from 'playwright-core';
import { type Program, requireProgram } from './programs.ts';

const CHROMIUM: Program = {
  title: 'Chromium',
  command: 'chromium',
  folders: [],
  isSuitable: () => true,
  packages: { 'apt-get': 'chromium', dnf: 'chromium', brew: 'chromium' },
};

/** CHROMIUM may name the program, such as Chrome's. Playwright turns its background traffic off. */
export function launchChromium(): Promise<Browser> {
  const executablePath = process.env.CHROMIUM ?? requireProgram(CHROMIUM);
  return chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] });
}
