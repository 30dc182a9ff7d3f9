const DIGITS_MAX = 1000;
const QUOTIENT_DIGITS = 16;

const magnitude = (value: bigint): bigint => (value < 0n ? -value : value);
const power = (digits: number): bigint => 10n ** BigInt(digits);

/** A half is rounded away from zero. */
function divideRounded(dividend: bigint, divisor: bigint): bigint {
  const size = (2n * magnitude(dividend) + magnitude(divisor)) / (2n * magnitude(divisor));
  return dividend < 0n === divisor < 0n ? size : -size;
}

/** Postgres's `numeric`: exact, and with a scale that shows in its text. */
export class Decimal {
  constructor(
    readonly unscaled: bigint,
    readonly scale = 0,
    /** This is NaN or an infinity if the value is one. Then `unscaled` is only its sign, and 1 for NaN. */
    readonly nonFinite?: number,
  ) {}

  static ofNonFinite(value: number): Decimal {
    return new Decimal(value < 0 ? -1n : 1n, 0, value);
  }

  static parse(text: string): Decimal | undefined {
    const [, sign, whole = '', fraction = '', exponent = 0] =
      /^([+-]?)(\d*)\.?(\d*)(?:e([+-]?\d+))?$/i.exec(text.trim()) ?? [];
    const scale = fraction.length - Number(exponent);
    if (whole + fraction === '' || whole.length > DIGITS_MAX || Math.abs(scale) > DIGITS_MAX) return undefined;
    return new Decimal(BigInt(sign + whole + fraction) * power(Math.max(0, -scale)), Math.max(0, scale));
  }

  /** `hex` is the bytes of an Avro decimal, which are a big-endian integer in two's complement. */
  static ofAvro(hex: string, scale = 0): Decimal {
    return new Decimal(BigInt.asIntN(hex.length * 4, BigInt(`0x0${hex}`)), scale);
  }

  plus(other: Decimal): Decimal {
    if (this.eitherIsNonFinite(other)) return Decimal.ofNonFinite(this.standIn() + other.standIn());
    const scale = Math.max(this.scale, other.scale);
    return new Decimal(this.unscaledAt(scale) + other.unscaledAt(scale), scale);
  }

  negated(): Decimal {
    if (this.nonFinite !== undefined) return Decimal.ofNonFinite(-this.nonFinite);
    return new Decimal(-this.unscaled, this.scale);
  }

  times(other: Decimal): Decimal {
    if (this.eitherIsNonFinite(other)) return Decimal.ofNonFinite(this.standIn() * other.standIn());
    return new Decimal(this.unscaled * other.unscaled, this.scale + other.scale);
  }

  /** Divides to the scale that Postgres chooses: at least 16 significant digits, counted in its groups of four. */
  over(other: Decimal): Decimal {
    if (this.eitherIsNonFinite(other)) {
      const quotient = this.standIn() / other.standIn();
      return quotient === 0 ? new Decimal(0n) : Decimal.ofNonFinite(quotient);
    }
    const dividend = this.leadingGroup();
    const divisor = other.leadingGroup();
    const weight = dividend.weight - divisor.weight - (dividend.value <= divisor.value ? 1 : 0);
    const scale = Math.min(DIGITS_MAX, Math.max(QUOTIENT_DIGITS - 4 * weight, this.scale, other.scale));
    return new Decimal(
      divideRounded(this.unscaled * power(scale + other.scale), other.unscaled * power(this.scale)),
      scale,
    );
  }

  remainder(other: Decimal): Decimal {
    if (this.eitherIsNonFinite(other))
      return Number.isNaN(this.standIn() % other.standIn()) ? Decimal.ofNonFinite(NaN) : this;
    const scale = Math.max(this.scale, other.scale);
    return new Decimal(this.unscaledAt(scale) % other.unscaledAt(scale), scale);
  }

  /** NaN equals itself and is above every other number. */
  compare(other: Decimal): number {
    if (this.eitherIsNonFinite(other)) {
      const rank = ({ nonFinite = 0 }: Decimal): number => (Number.isNaN(nonFinite) ? 2 : Math.sign(nonFinite));
      return Math.sign(rank(this) - rank(other));
    }
    return Math.sign(Number(this.plus(other.negated()).unscaled));
  }

  rounded(places = 0): Decimal {
    if (this.nonFinite !== undefined) return this;
    const digits = Math.max(-DIGITS_MAX, Math.min(DIGITS_MAX, places));
    const kept =
      digits >= this.scale ? this.unscaledAt(digits) : divideRounded(this.unscaled, power(this.scale - digits));
    return digits < 0 ? new Decimal(kept * power(-digits)) : new Decimal(kept, digits);
  }

  floor(): Decimal {
    if (this.nonFinite !== undefined) return this;
    const unit = power(this.scale);
    return new Decimal((this.unscaled < 0n ? this.unscaled - unit + 1n : this.unscaled) / unit);
  }

  toString(): string {
    if (this.nonFinite !== undefined) return String(this.nonFinite);
    const digits = String(magnitude(this.unscaled)).padStart(this.scale + 1, '0');
    const point = digits.length - this.scale;
    return `${this.unscaled < 0n ? '-' : ''}${digits.slice(0, point)}${this.scale > 0 ? '.' : ''}${digits.slice(point)}`;
  }

  private eitherIsNonFinite(other: Decimal): boolean {
    return this.nonFinite !== undefined || other.nonFinite !== undefined;
  }

  /** Beside NaN or an infinity, only the sign of a finite number matters. */
  private standIn(): number {
    return this.nonFinite ?? Math.sign(Number(this.unscaled));
  }

  private unscaledAt(scale: number): bigint {
    return this.unscaled * power(scale - this.scale);
  }

  /** Postgres stores a numeric in base 10,000. This gives the first such digit, and its power of 10,000 as `weight`. */
  private leadingGroup(): { weight: number; value: bigint } {
    if (this.unscaled === 0n) return { weight: 0, value: 0n };
    const size = magnitude(this.unscaled);
    const weight = Math.floor((String(size).length - this.scale - 1) / 4);
    const shift = this.scale + 4 * weight;
    return { weight, value: shift >= 0 ? size / power(shift) : size * power(-shift) };
  }
}
