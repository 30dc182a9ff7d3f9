const DIGITS_MAX = 1000;
const QUOTIENT_DIGITS = 16;

const magnitude = (value: bigint): bigint => (value < 0n ? -value : value);
const power = (digits: number): bigint => 10n ** BigInt(digits);

/** Halves go away from zero. */
function divideRounded(dividend: bigint, divisor: bigint): bigint {
  const size = (2n * magnitude(dividend) + magnitude(divisor)) / (2n * magnitude(divisor));
  return dividend < 0n === divisor < 0n ? size : -size;
}

/** Postgres's `numeric`: exact, and with a scale that shows in its text. */
export class Decimal {
  constructor(
    readonly unscaled: bigint,
    readonly scale = 0,
  ) {}

  static parse(text: string): Decimal | undefined {
    const [, sign, whole = '', fraction = '', exponent = 0] =
      /^([+-]?)(\d*)\.?(\d*)(?:e([+-]?\d+))?$/i.exec(text.trim()) ?? [];
    const scale = fraction.length - Number(exponent);
    if (whole + fraction === '' || whole.length > DIGITS_MAX || Math.abs(scale) > DIGITS_MAX) return undefined;
    return new Decimal(BigInt(sign + whole + fraction) * power(Math.max(0, -scale)), Math.max(0, scale));
  }

  /** From the bytes of an Avro decimal, in hexadecimal. */
  static ofAvro(hex: string, scale = 0): Decimal {
    return new Decimal(BigInt.asIntN(hex.length * 4, BigInt(`0x0${hex}`)), scale);
  }

  plus(other: Decimal): Decimal {
    const scale = Math.max(this.scale, other.scale);
    return new Decimal(this.at(scale) + other.at(scale), scale);
  }

  negated(): Decimal {
    return new Decimal(-this.unscaled, this.scale);
  }

  times(other: Decimal): Decimal {
    return new Decimal(this.unscaled * other.unscaled, this.scale + other.scale);
  }

  /** With as many digits as Postgres gives: 16 that count, reckoned in groups of four. */
  over(other: Decimal): Decimal {
    const [own, theirs] = [this.leadingGroup(), other.leadingGroup()];
    const weight = own.weight - theirs.weight - (own.value <= theirs.value ? 1 : 0);
    const scale = Math.min(DIGITS_MAX, Math.max(QUOTIENT_DIGITS - 4 * weight, this.scale, other.scale));
    return new Decimal(
      divideRounded(this.unscaled * power(scale + other.scale), other.unscaled * power(this.scale)),
      scale,
    );
  }

  remainder(other: Decimal): Decimal {
    const scale = Math.max(this.scale, other.scale);
    return new Decimal(this.at(scale) % other.at(scale), scale);
  }

  compare(other: Decimal): number {
    return Math.sign(Number(this.plus(other.negated()).unscaled));
  }

  rounded(places = 0): Decimal {
    const digits = Math.max(-DIGITS_MAX, Math.min(DIGITS_MAX, places));
    const kept = digits >= this.scale ? this.at(digits) : divideRounded(this.unscaled, power(this.scale - digits));
    return digits < 0 ? new Decimal(kept * power(-digits)) : new Decimal(kept, digits);
  }

  floor(): Decimal {
    const unit = power(this.scale);
    return new Decimal((this.unscaled < 0n ? this.unscaled - unit + 1n : this.unscaled) / unit);
  }

  toString(): string {
    const digits = String(magnitude(this.unscaled)).padStart(this.scale + 1, '0');
    const point = digits.length - this.scale;
    return `${this.unscaled < 0n ? '-' : ''}${digits.slice(0, point)}${this.scale > 0 ? '.' : ''}${digits.slice(point)}`;
  }

  private at(scale: number): bigint {
    return this.unscaled * power(scale - this.scale);
  }

  private leadingGroup(): { weight: number; value: bigint } {
    if (this.unscaled === 0n) return { weight: 0, value: 0n };
    const size = magnitude(this.unscaled);
    const weight = Math.floor((String(size).length - this.scale - 1) / 4);
    const shift = this.scale + 4 * weight;
    return { weight, value: shift >= 0 ? size / power(shift) : size * power(-shift) };
  }
}
