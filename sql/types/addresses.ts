// Network addresses and strings of bits.
import { isIP, SocketAddress } from 'node:net';
import { fail } from '../../schema/incomputable.ts';
import { orderByBytes, type TextRules } from './held-as-text.ts';
import { TEXT_ORDER } from './strings.ts';

interface Address {
  readonly host: string;
  /** The address as 32 or 128 binary digits. */
  readonly bits: string;
  readonly maskLength: number;
}

const binary = (value: number, digits: number): string => value.toString(2).padStart(digits, '0');

function bitsOf(groups: string): string {
  return groups.replace(/([^:.]+)[:.]?/g, (match, group, at) =>
    match.endsWith('.') || groups[at - 1] === '.' ? binary(Number(group), 8) : binary(Number.parseInt(group, 16), 16),
  );
}

function parseAddress(text: string): Address | undefined {
  const [, given = '', mask] = /^([\da-f:.]+)(?:\/(\d{1,3}))?$/i.exec(text) ?? [];
  const version = isIP(given);
  if (version === 0) return undefined;
  const size = version === 4 ? 32 : 128;
  const [head = '', tail = ''] = given.split('::').map(bitsOf);
  const maskLength = Number(mask ?? size);
  const host = version === 4 ? given : new SocketAddress({ address: given, family: 'ipv6' }).address;
  return maskLength > size ? undefined : { host, bits: head.padEnd(size - tail.length, '0') + tail, maskLength };
}

const addressOf = (text: string): Address => parseAddress(text) ?? fail('a text is not a valid inet');
const withMask = ({ host, maskLength }: Address): string => `${host}/${maskLength}`;

/** The order is by family, by network with a wider one first, and then by host. */
function addressBytes(text: string): string {
  const { bits, maskLength } = addressOf(text);
  return `${bits.length === 32 ? 4 : 6}${bits.slice(0, maskLength)}/${bits.slice(maskLength)}`;
}

function parseInet(text: string): string | undefined {
  const address = parseAddress(text);
  return address && (address.maskLength === address.bits.length ? address.host : withMask(address));
}

function parseCidr(text: string): string | undefined {
  const address = parseAddress(text);
  return address && !address.bits.includes('1', address.maskLength) ? withMask(address) : undefined;
}

function macRules(sizeBytes: number): TextRules {
  const parse = (text: string): string | undefined => {
    const digits = text.trim().replace(/[:.-]/g, '').toLowerCase();
    const full = sizeBytes === 8 && digits.length === 12 ? `${digits.slice(0, 6)}fffe${digits.slice(6)}` : digits;
    return full.length === 2 * sizeBytes && /^[\da-f]+$/.test(full) ? full.match(/../g)!.join(':') : undefined;
  };
  return { parse, order: TEXT_ORDER };
}

function parseBits(text: string): string | undefined {
  if (/^x[\da-f]*$/i.test(text)) return text.slice(1).replace(/./g, (digit) => binary(Number.parseInt(digit, 16), 4));
  return /^b?([01]*)$/i.exec(text)?.[1];
}

export const ADDRESS_RULES: Readonly<Record<string, TextRules>> = {
  inet: { parse: parseInet, order: orderByBytes(addressBytes, true), toText: (text) => withMask(addressOf(text)) },
  cidr: { parse: parseCidr, order: orderByBytes(addressBytes, true) },
  macaddr: macRules(6),
  macaddr8: macRules(8),
  bit: { parse: parseBits, order: TEXT_ORDER },
  varbit: { parse: parseBits, order: TEXT_ORDER },
};
