// The workloads that docs/performance.md defines, for any peer that peer.d.ts describes.
const { setTimeout: sleep, setImmediate: yieldOnce } = require("node:timers/promises");
const { now, quantile, rate, round, until } = require("./timing.cjs");

/** @import { Handler, Options, Peer } from "./peer" */
/** @typedef {(peer: Peer, options: Options) => Promise<void>} Workload */

const BATCH = 1000;
const CALLERS = 64;
const DAY = 86_400_000;
const WARM_S = 2;
const GRACE_MS = 1000;

/** @param {object} result */
const emit = (result) => console.log(JSON.stringify(result));

/**
 * Submits n jobs in batches, from two callers. Returns how many fitted before the deadline.
 * @param {Peer} peer
 * @param {number} n
 * @param {(index: number) => number} due
 */
async function load(peer, n, due, deadline = Infinity) {
  let next = 0;
  const caller = async () => {
    while (next < n && now() < deadline) {
      const first = next;
      next = Math.min(n, next + BATCH);
      await peer.addBatch(Array.from({ length: next - first }, (_, i) => due(first + i)));
    }
  };
  await Promise.all([caller(), caller()]);
  return next;
}

/**
 * Calls `call` in a closed loop from each caller. Returns calls per second and sorted latencies.
 * @param {number} callers
 * @param {number} seconds
 * @param {() => Promise<unknown>} call
 */
async function closedLoop(callers, seconds, call) {
  const start = now();
  /** @type {number[]} */
  const latencies = [];
  await Promise.all(
    Array.from({ length: callers }, async () => {
      for (let t = now(); t < start + seconds * 1000; t = now()) {
        await call();
        latencies.push(now() - t);
      }
    }),
  );
  return {
    perSecond: (latencies.length * 1000) / (now() - start),
    latencies: Float64Array.from(latencies).sort(),
  };
}

/**
 * Warms up with jobs that run at once. Returns a start time that leaves room to load n more.
 * @param {Peer} peer
 * @param {number} n
 * @param {Handler} handled
 */
async function warmUp(peer, n, handled) {
  const count = 5 * BATCH;
  const began = now();
  await load(peer, count, () => Date.now());
  const msPerJob = (now() - began) / count;
  await peer.work(handled);
  await until(() => peer.drained(count));
  return { count, start: Math.ceil(now() + 1000 + n * msPerJob * peer.loadMargin) };
}

/** @type {(peer: Peer, start: number) => Promise<void>} */
async function ready(peer, start) {
  await peer.loaded();
  if (now() > start) throw new Error("loading ran past the start time");
}

/** @type {Workload} */
async function submit(peer, options) {
  const one = () => peer.add(Date.now() + DAY);
  await closedLoop(CALLERS, WARM_S, one);
  const { latencies } = await closedLoop(1, options.seconds, one);
  const single = await closedLoop(CALLERS, options.seconds, one);
  const began = now();
  const far = Date.now() + DAY;
  const batched = await load(peer, Infinity, (i) => far + i, began + options.seconds * 1000);
  emit({
    single_per_s: Math.round(single.perSecond),
    batch_per_s: rate(batched, began),
    p50_ms: quantile(latencies, 0.5),
    p99_ms: quantile(latencies, 0.99),
  });
}

/** @type {Workload} */
async function burst(peer, options) {
  let runs = 0;
  const { count, start } = await warmUp(peer, options.n, () => {
    runs++;
  });
  await load(peer, options.n, () => start);
  await ready(peer, start);
  await until(() => runs >= count + options.n && peer.drained(count + options.n));
  emit({ per_s: rate(options.n, start), runs: runs - count });
}

/** @type {Workload} */
async function steady(peer, options) {
  const { k, seconds } = options;
  /** @type {number[]} */
  const late = [];
  const seen = new Set();
  let from = Infinity;
  let to = Infinity;
  const { start } = await warmUp(peer, k * (peer.every ? 4 : WARM_S + seconds), (due, id) => {
    if (due >= from && due < to && !seen.has(id)) {
      late.push(now() - due);
      seen.add(id);
    }
  });
  from = start + WARM_S * 1000;
  to = from + seconds * 1000;
  /** @param {number} i */
  const due = (i) => start + Math.floor((i * 1000) / k);
  const { every } = peer;
  if (every) {
    let next = 0;
    await Promise.all(
      Array.from({ length: CALLERS }, async () => {
        while (next < k) await every(`t${next}`, due(next++));
      }),
    );
  } else await load(peer, k * (WARM_S + seconds), due);
  await ready(peer, start);
  await sleep(to - now());
  await until(() => late.length >= k * seconds || now() > to + GRACE_MS);
  const sorted = Float64Array.from(late).sort();
  emit({
    k,
    p50_ms: quantile(sorted, 0.5),
    p99_ms: quantile(sorted, 0.99),
    max_ms: quantile(sorted, 1),
    delivered: sorted.length / (k * seconds),
    recurring: Boolean(peer.every),
  });
}

/** @type {Workload} */
async function serial(peer, options) {
  let runs = 0;
  let active = 0;
  let most = 0;
  let start = 0;
  await load(peer, options.n, () => Date.now());
  await peer.loaded();
  await peer.work(async () => {
    start ||= now();
    most = Math.max(most, ++active);
    await yieldOnce(); // lets an overlapping run show itself
    active--;
    runs++;
  });
  await until(() => runs >= options.n && peer.drained(options.n));
  emit({ per_s: rate(options.n, start), max_concurrent: most });
}

/** @type {Workload} */
async function hold(peer, options) {
  const began = now();
  const far = Date.now() + 365 * DAY;
  const loaded = await load(peer, options.n, (i) => far + i, began + options.seconds * 1000);
  emit({ loaded, load_s: round((now() - began) / 1000) });
}

/**
 * The second half of hold: after the restart, run one new job, then count what survived.
 * @type {Workload}
 */
async function probe(peer) {
  await peer.add(Date.now());
  await new Promise((ran) => peer.work(() => ran(null)));
  emit({});
  emit({ survived: await peer.pending() });
}

module.exports = { submit, burst, steady, serial, hold, probe };
