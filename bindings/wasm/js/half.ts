// float16 and bfloat16, which JavaScript holds as their bits.

const FRACTION_BITS = { float16: 10, bfloat16: 7 };

export type Half = keyof typeof FRACTION_BITS;

export function isHalf(dtype: string): dtype is Half {
  return Object.hasOwn(FRACTION_BITS, dtype);
}

function format(dtype: Half) {
  const unit = 2 ** FRACTION_BITS[dtype];
  return { unit, infinity: 0x8000 - unit, lowest: 2 - 0x4000 / unit };
}

export function fromBits(dtype: Half, bits: number): number {
  const { unit, infinity, lowest } = format(dtype);
  const [sign, magnitude] = [bits & 0x8000 ? -1 : 1, bits & 0x7fff];
  if (magnitude >= infinity) return magnitude === infinity ? sign * Infinity : NaN;
  const doublings = Math.max(Math.floor(magnitude / unit) - 1, 0);
  return sign * (magnitude / unit - doublings) * 2 ** (lowest + doublings);
}

/** Rounds to the nearest, with ties to even. */
export function toBits(dtype: Half, value: number): number {
  const { unit, infinity, lowest } = format(dtype);
  if (Number.isNaN(value)) return infinity + unit / 2;
  const [sign, magnitude] = [value < 0 || Object.is(value, -0) ? 0x8000 : 0, Math.abs(value)];
  if (magnitude === Infinity) return sign | infinity;
  const doublings = Math.max(Math.floor(Math.log2(magnitude)) - lowest, 0);
  // Adding 2^52 leaves no room for a fraction.
  const steps = (magnitude / 2 ** (lowest + doublings)) * unit + 2 ** 52 - 2 ** 52;
  return sign | Math.min(doublings * unit + steps, infinity);
}
