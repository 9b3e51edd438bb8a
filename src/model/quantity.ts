const QUANTITY = /^([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)(?:([KMGTPE])i|([numkMGTPE]))?$/;

/** The value of a Kubernetes quantity such as `500m` or `1Gi`, or NaN. */
export function parseQuantity(text: string): number {
  const [, digits, binary, decimal] = QUANTITY.exec(text) ?? [];
  if (binary) return Number(digits) * 1024 ** ('KMGTPE'.indexOf(binary) + 1);
  return Number(digits) * 1000 ** ('num kMGTPE'.indexOf(decimal ?? ' ') - 3);
}
