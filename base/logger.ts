/** Takes one line about what a part is doing. Lines hold positions and counts, never rows or secrets. */
export type Logger = (part: string, message: string) => void;

export const stderrLogger: Logger = (part, message) => {
  process.stderr.write(`${new Date().toISOString()} ${part}: ${message}\n`);
};

const jsonLogger: Logger = (part, message) => {
  process.stderr.write(`${JSON.stringify({ time: new Date(), part, message })}\n`);
};

export const LOGGERS = {
  text: stderrLogger,
  json: jsonLogger,
} as const satisfies Record<string, Logger>;

/** How often long work logs its progress. */
export const PROGRESS_EVERY_MS = 2000;
