// What the kernels need for the values of the controls. The report has solved the call graphs: this only adds up.

/**
 * @param {Estimate} estimate
 * @param {Control[]} controls
 * @param {Values} values
 * @returns {Outcome}
 */
function evaluate({ lines, allocaStep, lacks, isBound, atFirst, availableBytes }, controls, values) {
  /** @param {number} index */
  const isSet = (index) => values[index] !== null;
  /** @param {number} index */
  const steps = (index) => {
    const { kind, least } = controls[index];
    return Math.ceil(Math.max(0, (values[index] ?? least) - least) / (kind === "alloca" ? allocaStep : 1));
  };
  /** @param {Line} line */
  const total = ([bytes, terms]) =>
    terms.reduce((sum, [each, factors]) => sum + factors.reduce((all, index) => all * steps(index), each), bytes);
  const isMoved = lacks.some(isSet) || lines.some(([, terms]) => terms.some(([, factors]) => factors.some(isSet)));
  const [bytes, isBounded] = isMoved ? [Math.max(...lines.map(total)), isBound && lacks.every(isSet)] : atFirst;
  return { bytes, isBounded, overflows: bytes > availableBytes };
}

/**
 * The outcome of each estimate, and what follows for the whole input.
 * @param {Whole} whole
 * @param {Values} values
 * @returns {Totals}
 */
export function totalsFor(whole, values) {
  let { limitBytes, overflowing, unbounded, areOthersBounded: isComplete } = whole;
  const outcomes = whole.estimates.map(([estimate, kernels]) => {
    const outcome = evaluate(estimate, whole.controls, values);
    if (outcome.bytes > estimate.reservedBytes) limitBytes = Math.max(limitBytes, outcome.bytes);
    if (outcome.overflows) overflowing += kernels;
    else if (!outcome.isBounded) unbounded += kernels;
    isComplete &&= outcome.isBounded;
    return outcome;
  });
  const limit = Math.ceil(limitBytes / whole.limitStep) * whole.limitStep;
  const reachesFurther = whole.controls.some((control, index) => control.reachesFurther && values[index] !== null);
  isComplete &&= !reachesFurther;
  return { values, outcomes, limit, isComplete, reachesFurther, overflowing, unbounded };
}
