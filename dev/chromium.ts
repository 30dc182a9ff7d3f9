import { type Browser, chromium } from 'playwright-core';
import { type Program, requireProgram } from './programs.ts';

const CHROMIUM: Program = {
  title: 'Chromium',
  command: 'chromium',
  folders: [],
  isSuitable: () => true,
  packages: { 'apt-get': 'chromium', dnf: 'chromium', brew: 'chromium' },
};

/** CHROMIUM may name another build, such as Chrome. */
export function chromiumProgram(): string {
  return process.env.CHROMIUM ?? requireProgram(CHROMIUM);
}

/** Playwright turns the browser's background traffic off. */
export function launchChromium(): Promise<Browser> {
  return chromium.launch({ executablePath: chromiumProgram(), args: ['--disable-gpu', '--disable-quic'] });
}
