// Says what a pass was worth.

/** @typedef {[[number, number, number], number, number, [number, number, number], boolean, boolean]} Report */

const BOUNDS = {
  derived: "the derived bound", measured: "the measured bound", stated: "the stated tolerance",
  sampled: "the derived bound, and samples to the measured one",
};

/** @param {Report} report */
function isBlunt([, , , , blunt]) {
  return blunt;
}

/** @param {Report} report @returns {Element} */
function describeReport([names, checked, tooWide, shares, blunt, suitsF32]) {
  const [array, bound, evaluator] = names.map((number) => strings[number]);
  const [allowed, used, resolution] = shares.map((share) => `${figure(100 * share)}%`);
  const sentences = [
    `: the ${evaluator} held ${counted(checked, "element")} to ${BOUNDS[bound]}.`,
    tooWide > 0 && ` It was too wide to tell anything for about ${tooWide} of them.`,
    shares[2] > 0 && ` A typical element may be ${allowed} off, and all of them ${resolution} too high.`,
    ` At most ${used} of the allowed error was used.`,
    blunt && " That is less sharp than usual, since rounding moves this answer so far.",
    suitsF32 && ' Under a hundredth of the 16-bit allowance was needed, so precision = "f32" would be sharper.',
  ];
  return element("p", { class: "report" }, element("code", {}, array), sentences);
}
