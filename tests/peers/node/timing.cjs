// The clock, and the figures made from it.
const { setTimeout: sleep } = require("node:timers/promises");

const now = () => performance.timeOrigin + performance.now();

/** @param {number} x */
const round = (x) => Math.round(x * 100) / 100;

/** @type {(count: number, since: number) => number} */
const rate = (count, since) => Math.round((count * 1000) / (now() - since));

/** @type {(sorted: Float64Array, q: number) => number | null} */
const quantile = (sorted, q) =>
  sorted.length ? round(sorted[Math.ceil(q * sorted.length) - 1]) : null;

/** @param {() => boolean | Promise<boolean>} done */
async function until(done) {
  while (!(await done())) await sleep(1);
}

module.exports = { now, quantile, rate, round, until };
