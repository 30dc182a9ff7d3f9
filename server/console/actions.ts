// The actions on an index: the dialog that confirms each one, and the request that carries it out.
import type { IndexOutcome, VerifyOutcome } from '../../ops/index-control.ts';
import { call } from './api.ts';
import { el } from './dom.ts';

export type Action = 'rebuild' | 'verify' | 'share' | 'cutover' | 'rollback' | 'drop';

interface Confirmation {
  readonly title: string;
  readonly text: string;
  readonly inputs: readonly Element[];
  readonly confirm: string;
}

const number = (name: string, label: string, attributes: object): Element =>
  el('label', {}, label, el('input', { type: 'number', name, step: 1, ...attributes }));
const force = (label: string): Element =>
  el('label', { class: 'check' }, el('input', { type: 'checkbox', name: 'force' }), label);

function confirmationFor(
  action: Exclude<Action, 'verify'>,
  index: string,
  generation: number | undefined,
): Confirmation {
  const skipChecks = force('Go on even if it lags or fails verification');
  const confirmations: Record<typeof action, Confirmation> = {
    rebuild: {
      title: `Rebuild ${index}`,
      text: 'A new generation is built from the log, to the config file as it is now. The live one serves on.',
      inputs: [
        number('rate', 'Documents a second, at most', { min: 1, placeholder: 'no limit' }),
        force('Go on even if the start of the source has been deleted'),
      ],
      confirm: 'Rebuild',
    },
    share: {
      title: `Share ${index} with generation ${generation}`,
      text: 'It is verified first. Each caller stays with one generation.',
      inputs: [number('percent', 'Percent of the callers', { min: 0, max: 99, value: 10, required: true }), skipChecks],
      confirm: 'Share',
    },
    cutover: {
      title: `Cut ${index} over to generation ${generation}`,
      text: 'It is verified first. The old one goes on following the log, so you can roll back.',
      inputs: [skipChecks],
      confirm: 'Cut over',
    },
    rollback: {
      title: `Roll ${index} back to generation ${generation}`,
      text: 'It gets every query at once.',
      inputs: [force('Go on even if it lags')],
      confirm: 'Roll back',
    },
    drop: {
      title: `Drop generation ${generation} of ${index}`,
      text: 'Its data is deleted, and you cannot roll back to it.',
      inputs: [],
      confirm: 'Drop',
    },
  };
  return confirmations[action];
}

/** Returns the options that the user chose, or undefined if the user cancelled. */
export function confirmAction(
  dialog: HTMLDialogElement,
  action: Action,
  index: string,
  generation: number | undefined,
): Promise<object | undefined> {
  if (action === 'verify') return Promise.resolve({});
  const { title, text, inputs, confirm } = confirmationFor(action, index, generation);
  const cancel = el('button', { type: 'button' }, 'Cancel');
  const buttons = el(
    'div',
    { class: 'actions' },
    cancel,
    el('button', { class: action === 'drop' ? 'danger' : 'primary', value: 'go' }, confirm),
  );
  const form = el(
    'form',
    { method: 'dialog' },
    el('h2', { id: 'dialog-title' }, title),
    el('p', {}, text),
    inputs,
    buttons,
  ) as HTMLFormElement;
  cancel.addEventListener('click', () => dialog.close(''));
  dialog.replaceChildren(form);
  dialog.returnValue = '';
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      const chosen = [...new FormData(form)]
        .filter(([, value]) => value !== '')
        .map(([name, value]) => [name, name === 'force' ? true : Number(value)]);
      resolve(dialog.returnValue === 'go' ? Object.fromEntries(chosen) : undefined);
    };
  });
}

/** Returns the outcome as a sentence. Throws if the server refuses, or if a verification fails. */
export async function sendAction(
  action: Action,
  index: string,
  generation: number | undefined,
  options: object,
): Promise<string> {
  const path = `v1/indexes/${encodeURIComponent(index)}/${action === 'share' ? 'cutover' : action}`;
  const outcome = await call<IndexOutcome | VerifyOutcome>(
    path,
    action === 'rollback' ? options : { generation, ...options },
  );
  const subject = `Generation ${outcome.generation}`;
  if ('status' in outcome)
    return outcome.status === 'split'
      ? `${subject} gets ${outcome.percent}% of the callers.`
      : `${subject} is ${outcome.status.replace('-', ' ')}.`;
  if (!outcome.ok) throw new Error(`${subject} fails verification: ${outcome.problem}.`);
  return `${subject} passes verification.`;
}
